/* Lists, sorting, ranges and going through anything that has items. */
#include "text/jinja/evaluate.h"
#include "text/jinja/text.h"

#include <string.h>

size_t item_count(value collection) {
    return collection.kind >= VALUE_DICT ? collection.dict->count : collection.length;
}

value item_at(value collection, size_t index) {
    switch (collection.kind) {
    case VALUE_RANGE: /* unsigned, since only the sum is sure to fit */
        return integer_value((int64_t)(collection.range->start + index * collection.range->step));
    case VALUE_DICT:
    case VALUE_KEYS:
        return collection.dict->entries[2 * index];
    case VALUE_VALUES:
        return collection.dict->entries[2 * index + 1];
    case VALUE_ITEMS:
        return with_kind(VALUE_TUPLE, list_view(&collection.dict->entries[2 * index], 2));
    default:
        return collection.items[collection.is_reversed ? collection.length - 1 - index : index];
    }
}

size_t value_length(run *r, value v) {
    if (is_collection(v))
        return item_count(v);
    if (v.kind == VALUE_TEXT)
        return text_characters(r, v);
    if (v.kind == VALUE_LOOP)
        return loop_length(r, v.loop);
    if (v.kind != VALUE_UNDEFINED)
        value_reject(r, v, "something with a length");
    return 0;
}

void list_add(run *r, value *list, value item) {
    *list = value_extend(r, *list, list_view(&item, 1));
}

value list_part(value list, size_t begin, size_t end) {
    if (begin >= end)
        return with_kind(list.kind, EMPTY_LIST);
    list.items += list.is_reversed ? list.length - end : begin;
    list.length = end - begin;
    return list;
}

value list_reversed(value list) {
    list.is_reversed = !list.is_reversed;
    list.store = NULL;
    return list;
}

value list_of(run *r, value iterable) {
    if (is_array(iterable))
        return with_kind(VALUE_LIST, iterable);
    value list = EMPTY_LIST;
    iterator it = iterator_of(r, iterable);
    for (value item; iterator_next(r, &it, &item);)
        list_add(r, &list, item);
    return list;
}

value list_unpacked(run *r, value iterable, size_t count) {
    value list = list_of(r, iterable);
    if (list.length != count)
        run_fail(r, "expected %zu values to unpack, not %u", count, list.length);
    return list;
}

/* Not qsort, whose own memory would leak when a comparison fails. */
static void merge_sort(run *r, value keys, bool descending, uint32_t *order, uint32_t *spare, size_t count) {
    if (count < 2)
        return;
    size_t half = count / 2;
    merge_sort(r, keys, descending, order, spare, half);
    merge_sort(r, keys, descending, order + half, spare, count - half);
    memcpy(spare, order, half * sizeof *order);
    for (size_t left = 0, right = half, out = 0; left < half; out++) {
        bool right_first = false;
        if (right < count) {
            value a = item_at(keys, spare[left]), b = item_at(keys, order[right]);
            right_first = descending ? value_is_less(r, a, b, false) : value_is_less(r, b, a, false);
        }
        order[out] = right_first ? order[right++] : spare[left++];
    }
}

value list_sorted(run *r, value items, value keys, bool descending) {
    size_t count = item_count(items);
    uint32_t *order = run_alloc(r, 2 * count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    merge_sort(r, keys, descending, order, order + count, count);
    value sorted = EMPTY_LIST;
    for (size_t i = 0; i < count; i++)
        list_add(r, &sorted, item_at(items, order[i]));
    return sorted;
}

value range_value(run *r, range bounds) {
    if (!bounds.step)
        run_fail(r, "the step of a range cannot be zero");
    __int128 span = (__int128)bounds.stop - bounds.start;
    __int128 count = (span + bounds.step - (bounds.step > 0 ? 1 : -1)) / bounds.step;
    if (count > JINJA_MAX_RANGE)
        run_fail(r, "over the limit of %d items in a range", JINJA_MAX_RANGE);
    range *kept = run_alloc(r, 1, sizeof *kept);
    *kept = bounds;
    return (value){.kind = VALUE_RANGE, .range = kept, .length = MAX(count, 0)};
}

bool is_iterable(value v) {
    return is_collection(v) || v.kind == VALUE_TEXT || v.kind == VALUE_GENERATOR || v.kind == VALUE_UNDEFINED;
}

iterator iterator_of(run *r, value iterable) {
    if (!is_iterable(iterable))
        value_reject(r, iterable, "something to iterate over");
    return (iterator){.source = iterable.kind == VALUE_UNDEFINED ? EMPTY_LIST : iterable};
}

bool iterator_next(run *r, iterator *it, value *item) {
    if (it->source.kind == VALUE_GENERATOR) {
        run_enter(r);
        bool found = it->source.generator->next(r, it->source.generator, item);
        run_leave(r);
        return found;
    }
    if (it->position >= item_count(it->source))
        return false;
    if (it->source.kind == VALUE_TEXT) {
        size_t begin = it->position;
        text_next(r, it->source, &it->position);
        *item = text_plain(text_part(it->source, begin, it->position));
    } else {
        run_spend(r, 1);
        *item = item_at(it->source, it->position++);
    }
    return true;
}

static bool next_unchanged(run *r, generator *self, value *item) {
    return iterator_next(r, &self->input, item);
}

value generator_of(run *r, value iterable) {
    generator *made = run_alloc(r, 1, sizeof *made);
    *made = (generator){next_unchanged, iterator_of(r, iterable)};
    return (value){.kind = VALUE_GENERATOR, .generator = made};
}
