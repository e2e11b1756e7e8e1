/* Attributes, items and slices. Jinja tries x.name as an attribute and then as an item, and x[key] the other
 * way round; what is neither is undefined. */
#include "text/jinja/builtins.h"
#include "text/jinja/evaluate.h"

/* ABSENT where Python would raise AttributeError. */
static value find_attribute(run *r, value object, value name) {
    const builtin *method = method_find(expect_defined(r, object), name);
    if (method) /* the sandbox hides those that would change their object */
        return method->function ? builtin_bind(r, method, object) : undefined_value(name);
    if (object.kind == VALUE_NAMESPACE)
        return dict_get(r, object.dict, name);
    if (object.kind == VALUE_LOOP)
        return loop_attribute(r, object.loop, name);
    if (object.kind == VALUE_CYCLER && text_is(name, "current"))
        return item_at(object.cycler->source, object.cycler->position);
    if (object.is_group && object.length == 2 && (text_is(name, "grouper") || text_is(name, "list")))
        return item_at(object, text_is(name, "list"));
    return ABSENT;
}

static value character_at(run *r, value text, int64_t index) {
    size_t begin = text_offset(r, text, index), end = begin;
    if (begin >= text.length)
        return ABSENT;
    text_next(r, text, &end);
    return text_part(text, begin, end);
}

static bool is_indexed(value v) {
    return is_array(v) || v.kind == VALUE_RANGE;
}

static value find_item(run *r, value object, value key) {
    if (object.kind == VALUE_DICT && is_hashable(r, key))
        return dict_get(r, object.dict, key);
    if (object.kind == VALUE_TEXT && is_integer(key))
        return character_at(r, object, key.integer);
    if (!is_indexed(object) || !is_integer(key))
        return ABSENT;
    int64_t index = key.integer < 0 ? key.integer + object.length : key.integer;
    return index >= 0 && index < object.length ? item_at(object, index) : ABSENT;
}

value value_own_attribute(run *r, value object, value name) {
    return or_default(find_attribute(r, object, name), undefined_value(name));
}

value value_attribute(run *r, value object, value name) {
    value found = find_attribute(r, object, name);
    if (found.kind == VALUE_ABSENT)
        found = find_item(r, object, name);
    return found.kind == VALUE_ABSENT ? undefined_value(name) : found;
}

value value_item(run *r, value object, value key) {
    value found = find_item(r, expect_defined(r, object), key);
    if (found.kind != VALUE_ABSENT)
        return found;
    return key.kind == VALUE_TEXT ? value_own_attribute(r, object, key) : undefined_value(key);
}

static int64_t clamp_index(run *r, value index, int64_t length, bool backwards, bool is_start) {
    int64_t lowest = backwards ? -1 : 0, highest = lowest + length;
    if (!is_given(index))
        return is_start == backwards ? highest : lowest;
    int64_t position = expect_integer(r, index);
    return position < 0 ? MAX(position + length, lowest) : MIN(position, highest);
}

static int64_t scaled(run *r, int64_t origin, int64_t count, int64_t step) {
    value distance = value_operate(r, OPERATOR_MULTIPLY, integer_value(count), integer_value(step));
    return value_operate(r, OPERATOR_ADD, integer_value(origin), distance).integer;
}

static value slice_items(run *r, value object, value start, value stop, int64_t step) {
    int64_t first = clamp_index(r, start, object.length, step < 0, true);
    int64_t end = clamp_index(r, stop, object.length, step < 0, false);
    if (object.kind == VALUE_RANGE) {
        const range *old = object.range;
        return range_value(r, (range){scaled(r, old->start, first, old->step),
                                      scaled(r, old->start, end, old->step), scaled(r, 0, step, old->step)});
    }
    if (step == 1)
        return list_part(object, first, end);
    if (step == -1)
        return list_reversed(list_part(object, end + 1, first + 1));
    value picked = with_kind(object.kind, EMPTY_LIST);
    for (__int128 index = first; step > 0 ? index < end : index > end; index += step)
        list_add(r, &picked, item_at(object, (size_t)index));
    return picked;
}

static size_t clamp_offset(run *r, value text, value index, size_t otherwise) {
    if (!is_given(index))
        return otherwise;
    size_t offset = text_offset(r, text, expect_integer(r, index));
    return offset != NOT_FOUND ? offset : index.integer < 0 ? 0 : text.length;
}

static value slice_text(run *r, value text, value start, value stop, int64_t step) {
    if (step == 1)
        return text_part(text, clamp_offset(r, text, start, 0), clamp_offset(r, text, stop, text.length));
    value characters = slice_items(r, list_of(r, text), start, stop, step);
    return text_like(text, text_join(r, EMPTY_TEXT, characters));
}

value value_slice(run *r, value object, value start, value stop, value step) {
    if (object.kind != VALUE_TEXT && !is_indexed(object))
        value_reject(r, object, "a string or list to slice");
    int64_t stride = is_given(step) ? expect_integer(r, step) : 1;
    if (!stride)
        run_fail(r, "the step of a slice cannot be zero");
    return (object.kind == VALUE_TEXT ? slice_text : slice_items)(r, object, start, stop, stride);
}
