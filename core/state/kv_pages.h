/* A paged KV cache's bookkeeping: which pages hold each sequence's tokens. All layers that see everything
 * share one table, and all those with a window another. */
#ifndef SLUICE_STATE_KV_PAGES_H
#define SLUICE_STATE_KV_PAGES_H

#include "base/error.h"
#include "models/capacity.h"

enum { NO_PAGE = -1 };

typedef struct {
    int32_t window;      /* 0: none */
    int32_t row_pages;   /* the width of the table */
    int32_t *table;      /* [sequence][row_pages]; NO_PAGE for one that fell behind the window */
    int32_t *free_pages; /* a stack, so that the pages touched before are used again first */
    int32_t free_count;
} kv_pages;

/* Call kv_pages_free even after a failure. */
bool kv_pages_init(kv_pages *kv, model_capacity capacity, uint32_t window, sluice_error *err);
void kv_pages_free(kv_pages *kv);
int32_t *kv_pages_row(const kv_pages *kv, int32_t sequence);
/* The slot for the token that comes after `length` others, for which there must be room. */
int32_t kv_pages_append(kv_pages *kv, int32_t sequence, int32_t length);
void kv_pages_truncate(kv_pages *kv, int32_t sequence, int32_t old_length, int32_t length);
/* Adds the pages that the token after `length` others sees, for which there must be room. */
void kv_pages_extend(kv_pages *kv, int32_t sequence, int32_t old_length, int32_t length);
/* The first of those. */
int32_t kv_pages_first_seen(const kv_pages *kv, int32_t length);

/* Frees the pages that neither the sequence's end nor any of its snapshots can see. */
void kv_pages_recycle(kv_pages *kv, int32_t sequence, int32_t length,
                      const int32_t snapshots[SLUICE_SNAPSHOTS]);
/* The greatest length, up to this one, for which the next token's window is still held. */
int32_t kv_pages_resumable(const kv_pages *kv, int32_t sequence, int32_t length);

#endif
