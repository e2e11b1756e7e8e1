/* Dicts that keep their order. Small ones are searched, larger ones hashed. */
#include "text/jinja/value.h"

#include <string.h>
#include <xxhash.h>

enum { FIRST_CAPACITY = 4, LARGEST_SEARCHED = 8 };

value dict_new(run *r) {
    return (value){.kind = VALUE_DICT, .dict = run_alloc(r, 1, sizeof(dict))};
}

bool is_hashable(run *r, value key) {
    if (key.kind != VALUE_TUPLE)
        return key.kind == VALUE_RANGE || !is_collection(key);
    run_enter(r);
    bool hashable = true;
    for (size_t i = 0; hashable && i < key.length; i++) {
        run_spend(r, 1);
        hashable = is_hashable(r, item_at(key, i));
    }
    run_leave(r);
    return hashable;
}

/* is_hashable has bounded the depth. */
static uint64_t hash(run *r, value key) {
    run_spend_bytes(r, key.length);
    if (key.kind == VALUE_TEXT)
        return XXH3_64bits(key.bytes, key.length);
    if (is_number(key)) {
        double number = expect_number(r, key) + 0.0; /* so that 0, 0.0, -0.0 and false hash alike */
        return XXH3_64bits(&number, sizeof number);
    }
    uint64_t sum = key.kind;
    for (size_t i = 0; key.kind == VALUE_TUPLE && i < key.length; i++)
        sum = sum * 31 + hash(r, item_at(key, i));
    return sum;
}

/* The cell of the table that has the key, or the empty one where it belongs. */
static uint32_t *cell_of(run *r, const dict *d, value key) {
    size_t mask = 2 * (size_t)d->capacity - 1, index = hash(r, key) & mask;
    while (d->table[index] && !values_equal(r, d->entries[2 * (d->table[index] - 1)], key))
        index = (index + 1) & mask;
    return &d->table[index];
}

static value *find(run *r, const dict *d, value key) {
    if (!is_hashable(r, key))
        run_fail(r, "a %s cannot be a key", value_type_name(key));
    if (d->table) {
        uint32_t number = *cell_of(r, d, key);
        return number ? &d->entries[2 * number - 1] : NULL;
    }
    for (size_t i = 0; i < d->count; i++) {
        const value *entry = &d->entries[2 * i];
        if ((key.kind != VALUE_TEXT || key.length == entry->length) && values_equal(r, *entry, key))
            return &d->entries[2 * i + 1];
    }
    return NULL;
}

value dict_get(run *r, const dict *d, value key) {
    const value *found = find(r, d, key);
    return found ? *found : ABSENT;
}

static void grow(run *r, dict *d) {
    d->capacity = MAX(2 * d->capacity, FIRST_CAPACITY);
    value *entries = run_alloc(r, d->capacity, 2 * sizeof(value));
    if (d->entries)
        memcpy(entries, d->entries, 2 * sizeof(value) * d->count);
    d->entries = entries;
    if (d->capacity <= LARGEST_SEARCHED)
        return;
    d->table = run_alloc(r, d->capacity, 2 * sizeof *d->table);
    for (uint32_t i = 0; i < d->count; i++)
        *cell_of(r, d, entries[2 * i]) = i + 1;
}

void dict_set(run *r, dict *d, value key, value item) {
    value *found = find(r, d, key);
    if (found) {
        *found = item;
        return;
    }
    if (!d->entries || d->count == d->capacity)
        grow(r, d);
    if (d->table)
        *cell_of(r, d, key) = d->count + 1;
    d->entries[2 * d->count] = key;
    d->entries[2 * d->count + 1] = item;
    d->count++;
}
