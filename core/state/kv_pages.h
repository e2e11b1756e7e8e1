/* The paged KV cache's bookkeeping: which pages hold each sequence's tokens. All layers share one table. */
#ifndef SLUICE_STATE_KV_PAGES_H
#define SLUICE_STATE_KV_PAGES_H

#include "base/error.h"
#include "sluice_ops.h"

typedef struct {
    int32_t capacity; /* tokens, over all sequences */
    int32_t held;
    int32_t row_pages; /* the width of the table */
    int32_t *table;    /* [sequence][row_pages] */
    int32_t *lengths;
    int32_t *free_pages; /* a stack, so that the pages touched before are used again first */
    int32_t free_count;
} kv_pages;

/* The most pages that `sequences` sequences of `capacity` tokens in all can need. */
static inline int32_t kv_pages_needed(int32_t capacity, int32_t sequences) {
    return howmany(capacity, SLUICE_PAGE_TOKENS) + sequences - 1;
}

/* Call kv_pages_free even after a failure. */
bool kv_pages_init(kv_pages *kv, int32_t capacity, int32_t sequences, sluice_error *err);
void kv_pages_free(kv_pages *kv);
/* Lengthens a sequence by one token, for which there must be room, and returns that token's slot. */
int32_t kv_pages_append(kv_pages *kv, int32_t sequence);
void kv_pages_truncate(kv_pages *kv, int32_t sequence, int32_t length);

#endif
