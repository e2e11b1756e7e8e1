/* How much a model's graph and state are built to hold. */
#ifndef SLUICE_MODELS_CAPACITY_H
#define SLUICE_MODELS_CAPACITY_H

#include "base/common.h"
#include "sluice.h"
#include "sluice_ops.h"

/* Kept behind a window, so that a sequence can be cut back this far without a snapshot. */
enum { REWIND_TOKENS = 128 };

typedef struct {
    uint32_t chunk, outputs, sequences;
    uint32_t context;                  /* tokens, over all sequences */
    uint32_t key_format, value_format; /* of the KV caches */
} model_capacity;

/* A short pass has room for so many tokens, and for the logits of each sequence or of so many tokens. */
enum { SHORT_CHUNK = 256, SHORT_OUTPUTS = 16 };

static inline uint32_t short_chunk(model_capacity c) {
    return MIN(c.chunk, SHORT_CHUNK);
}

/* The width of a page table. */
static inline uint32_t pages_per_sequence(model_capacity c) {
    return howmany(c.context, SLUICE_PAGE_TOKENS);
}

/* The most pages that a cache can need at once. `window` is 0 for a full one. */
static inline uint32_t pages_in_pool(model_capacity c, uint32_t window) {
    uint64_t full = pages_per_sequence(c) + c.sequences - 1;
    /* A run of tokens may begin and end within a page, and so may each sequence's share of a chunk. */
    uint64_t present = howmany(window + REWIND_TOKENS, SLUICE_PAGE_TOKENS) + 2;
    uint64_t snapshot = howmany(window, SLUICE_PAGE_TOKENS) + 1;
    uint32_t in_passes = c.chunk + (c.sequences > 1 ? short_chunk(c) : 0);
    uint64_t windowed =
        c.sequences * (present + SLUICE_SNAPSHOTS * snapshot) + howmany(in_passes, SLUICE_PAGE_TOKENS);
    return (uint32_t)(window ? MIN(full, windowed) : full);
}

/* A recurrent state has a row for each sequence, and after those a row for each snapshot of each. */
static inline uint32_t recurrent_rows(model_capacity c) {
    return c.sequences * (1 + SLUICE_SNAPSHOTS);
}

#endif
