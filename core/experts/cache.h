/* The books of a site's pool: which expert is in which slot, how likely each is to be picked, and which to
 * displace. It moves no data. */
#ifndef SLUICE_EXPERTS_CACHE_H
#define SLUICE_EXPERTS_CACHE_H

#include "graph/site.h"

typedef struct expert_cache expert_cache;

enum { NO_SLOT = -1 };

/* A slot, which may be overwritten once the compute queue has reached the ticket. */
typedef struct {
    int32_t slot;
    uint64_t ticket;
} slot_claim;

/* `used` is the number of experts that a token picks. */
expert_cache *cache_new(const expert_pool *pool, uint32_t layers, uint32_t experts, uint32_t used,
                        sluice_error *err);
void cache_free(expert_cache *c);
/* Forgets all but the pinned experts. The queues are drained. */
void cache_empty(expert_cache *c);

/* Each expert's slot, or NO_SLOT. */
const int32_t *cache_slots(const expert_cache *c, int layer);
/* That a token picks the expert. */
float cache_chance(const expert_cache *c, int layer, uint32_t expert);
void cache_observe(expert_cache *c, int layer, const uint32_t *loads, uint32_t tokens);

/* These give the expert a slot, and the caller must upload it. The first is for good. */
slot_claim cache_pin(expert_cache *c, int layer, uint32_t expert);
/* For the layer about to run; NO_SLOT if the pool is full of that layer. With `recycle`, the slot may be one
 * of that layer's that has been used, and there is always one unless all are claimed and not yet used. */
slot_claim cache_claim(expert_cache *c, int layer, uint32_t expert, bool recycle);
/* For later steps: picks the most deserving absent expert of those without a home; NO_SLOT if none beats the
 * expert that it would displace. */
slot_claim cache_admit(expert_cache *c, int layer, site *const *homes, uint32_t *expert);

/* A layer's turn begins, some of these slots are read by work up to a ticket, and the turn ends. */
void cache_begin_layer(expert_cache *c, int layer);
void cache_used(expert_cache *c, const int32_t *slots, uint64_t ticket);
void cache_end_layer(expert_cache *c, int layer);

#endif
