#include "text/grammar/item_sets.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static int by_fields(const void *first, const void *second) {
    const item *a = first, *b = second;
    if (a->at != b->at)
        return a->at < b->at ? -1 : 1;
    if (a->count != b->count)
        return a->count < b->count ? -1 : 1;
    return (a->callers > b->callers) - (a->callers < b->callers);
}

static size_t sort_unique(item *items, size_t count) {
    if (count < 2)
        return count;
    qsort(items, count, sizeof *items, by_fields);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (by_fields(&items[kept - 1], &items[i]))
            items[kept++] = items[i];
    return kept;
}

static uint32_t *find_slot(const item_store *store, const item *items, size_t count, uint32_t hash) {
    for (size_t i = hash;; i++) {
        uint32_t *slot = &store->slots[i & (store->slot_count - 1)];
        const item_set *set = *slot ? set_at(store, *slot - 1) : NULL;
        if (!set || (set->hash == hash && set->count == count &&
                     (!count || !memcmp(items_in(store, *slot - 1), items, count * sizeof *items))))
            return slot;
    }
}

static bool grow_slots(item_store *store, sluice_error *err) {
    size_t count = MAX(2 * store->slot_count, 256);
    uint32_t *slots = allocate(count, sizeof *slots, err);
    if (!slots)
        return false;
    free(store->slots);
    store->slots = slots;
    store->slot_count = count;
    for (uint32_t i = 0; i < COUNT_IN(item_set, store->sets); i++)
        *find_slot(store, items_in(store, i), set_at(store, i)->count, set_at(store, i)->hash) = i + 1;
    return true;
}

bool item_store_add(item_store *store, item *items, size_t count, uint32_t *set, sluice_error *err) {
    uint32_t known = COUNT_IN(item_set, store->sets);
    if (known >= store->slot_count / 2 && !grow_slots(store, err))
        return false;
    count = sort_unique(items, count);
    item_set added = {.first = COUNT_IN(item, store->items),
                      .count = count,
                      .hash = (uint32_t)XXH3_64bits(items, count * sizeof *items)};
    uint32_t *slot = find_slot(store, items, count, added.hash);
    if (!*slot) {
        if (!buffer_append(&store->items, items, count * sizeof *items, err) ||
            !buffer_append(&store->sets, &added, sizeof added, err))
            return false;
        *slot = known + 1;
    }
    *set = *slot - 1;
    return true;
}

static bool copy_set(const item_store *from, uint32_t set, item_store *to, uint32_t *numbers, buffer *scratch,
                     sluice_error *err) {
    size_t count = set_at(from, set)->count;
    scratch->size = 0;
    if (!buffer_append(scratch, items_in(from, set), count * sizeof(item), err))
        return false;
    item *items = ITEMS_OF(item, *scratch);
    for (size_t i = 0; i < count; i++)
        items[i].callers = numbers[items[i].callers];
    return item_store_add(to, items, count, &numbers[set], err);
}

bool item_store_keep(item_store *store, uint32_t *kept, sluice_error *err) {
    uint32_t *numbers = allocate(*kept + 1, sizeof *numbers, err); /* at first, whether a set is needed */
    if (!numbers)
        return false;
    numbers[0] = numbers[*kept] = true;
    for (uint32_t set = *kept; set; set--)
        for (uint32_t i = 0; numbers[set] && i < set_at(store, set)->count; i++)
            numbers[items_in(store, set)[i].callers] = true;
    item_store fresh = {0};
    buffer scratch = {0};
    bool ok = true;
    for (uint32_t set = 0; ok && set <= *kept; set++)
        ok = !numbers[set] || copy_set(store, set, &fresh, numbers, &scratch, err);
    item_store_free(ok ? store : &fresh);
    if (ok) {
        *store = fresh;
        *kept = numbers[*kept];
    }
    buffer_free(&scratch);
    free(numbers);
    return ok;
}

void item_store_free(item_store *store) {
    buffer_free(&store->items);
    buffer_free(&store->sets);
    free(store->slots);
}
