/* Sets of places in a grammar, each stored once, so that equal sets have equal numbers. */
#ifndef SLUICE_TEXT_GRAMMAR_ITEM_SETS_H
#define SLUICE_TEXT_GRAMMAR_ITEM_SETS_H

#include "text/grammar/grammar.h"

typedef struct {
    uint32_t at;      /* an element */
    uint32_t count;   /* of its repeats so far */
    uint32_t callers; /* the set of items that go on when this rule ends; always an older set */
} item;

typedef struct {
    uint32_t first, count; /* among the items */
    uint32_t hash;
    uint32_t state; /* for the automaton's use */
} item_set;

/* A zeroed store is empty. Add the empty set first, so that it is number 0. */
typedef struct {
    buffer items, sets;
    uint32_t *slots; /* a set's number, plus 1 */
    size_t slot_count;
} item_store;

/* Sorts the items, and finds or adds their set. */
bool item_store_add(item_store *store, item *items, size_t count, uint32_t *set, sluice_error *err);
/* Drops every set that *kept does not lead to, and renumbers the rest. A failure changes nothing. */
bool item_store_keep(item_store *store, uint32_t *kept, sluice_error *err);
void item_store_free(item_store *store);

static inline item_set *set_at(const item_store *store, uint32_t set) {
    return &ITEMS_OF(item_set, store->sets)[set];
}

static inline item *items_in(const item_store *store, uint32_t set) {
    return &ITEMS_OF(item, store->items)[set_at(store, set)->first];
}

#endif
