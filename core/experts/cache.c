/* An expert's worth is its share of recent tokens, averaged over a long memory and a short one: frequency and
 * recency. A victim is sought in one layer only, the fullest of those that can best spare one, so a choice
 * costs the same however large the pool is. */
#include "experts/cache.h"

#include <math.h>
#include <stdlib.h>

/* What is left of each average after one more token, and the weight of the short one. */
#define LONG_MEMORY 0.99f
#define SHORT_MEMORY 0.75f
#define RECENCY_WEIGHT 0.25f
/* A newcomer must be worth this many times its victim, or experts of equal worth would swap for ever. */
#define ADMISSION_MARGIN 1.25f
#define CLAIMED UINT64_MAX

typedef struct {
    uint32_t layer, expert;
} slot_owner;

struct expert_cache {
    uint32_t layers, experts;
    uint32_t pinned, pinned_so_far, movable_slots; /* the pinned slots come first */
    bool keeps;
    uint32_t cursor; /* the next movable slot: one never used or, if nothing is kept, the least recent */
    int last_layer;
    int32_t *slots;             /* [layer][expert] */
    float *frequency, *recency; /* likewise */
    uint32_t *held;             /* movable slots of each layer */
    slot_owner *owners;         /* the latest of each slot */
    uint64_t *tickets;          /* after each slot's last use */
};

expert_cache *cache_new(const expert_pool *pool, uint32_t layers, uint32_t experts, uint32_t used,
                        sluice_error *err) {
    size_t all = (size_t)layers * experts, slots = (size_t)pool->pinned + pool->slots;
    expert_cache *c = allocate(1, sizeof *c, err);
    if (!c)
        return NULL;
    *c = (expert_cache){layers,
                        experts,
                        .pinned = pool->pinned,
                        .movable_slots = pool->slots,
                        .keeps = pool->caches,
                        .slots = allocate(all, sizeof *c->slots, err),
                        .frequency = allocate(all, sizeof *c->frequency, err),
                        .recency = allocate(all, sizeof *c->recency, err),
                        .held = allocate(layers, sizeof *c->held, err),
                        .owners = allocate(slots, sizeof *c->owners, err),
                        .tickets = allocate(slots, sizeof *c->tickets, err)};
    if (!c->slots || !c->frequency || !c->recency || !c->held || !c->owners || !c->tickets) {
        cache_free(c);
        return NULL;
    }
    for (size_t i = 0; i < all; i++) {
        c->slots[i] = NO_SLOT;
        c->frequency[i] = (float)used / (float)experts;
    }
    return c;
}

void cache_free(expert_cache *c) {
    if (!c)
        return;
    free(c->slots);
    free(c->frequency);
    free(c->recency);
    free(c->held);
    free(c->owners);
    free(c->tickets);
    free(c);
}

static size_t index_of(const expert_cache *c, int layer, uint32_t expert) {
    return (size_t)layer * c->experts + expert;
}

static bool is_movable(const expert_cache *c, int32_t slot) {
    return slot >= (int32_t)c->pinned;
}

static size_t owner_of(const expert_cache *c, int32_t slot) {
    return index_of(c, (int)c->owners[slot].layer, c->owners[slot].expert);
}

static void vacate(expert_cache *c, int32_t slot) {
    if (c->slots[owner_of(c, slot)] != slot)
        return;
    c->slots[owner_of(c, slot)] = NO_SLOT;
    c->held[c->owners[slot].layer]--;
}

void cache_empty(expert_cache *c) {
    for (uint32_t slot = c->pinned; slot < c->pinned + c->movable_slots; slot++) {
        vacate(c, (int32_t)slot);
        c->tickets[slot] = 0;
    }
    c->cursor = 0;
}

const int32_t *cache_slots(const expert_cache *c, int layer) {
    return c->slots + index_of(c, layer, 0);
}

float cache_chance(const expert_cache *c, int layer, uint32_t expert) {
    return c->frequency[index_of(c, layer, expert)];
}

static float worth(const expert_cache *c, size_t index) {
    return c->frequency[index] + RECENCY_WEIGHT * c->recency[index];
}

/* Where nothing is kept, nothing is learnt either, so that a result does not depend on earlier passes. */
void cache_observe(expert_cache *c, int layer, const uint32_t *loads, uint32_t tokens) {
    float long_kept = powf(LONG_MEMORY, (float)tokens), short_kept = powf(SHORT_MEMORY, (float)tokens);
    float *frequency = c->frequency + index_of(c, layer, 0), *recency = c->recency + index_of(c, layer, 0);
    for (uint32_t e = 0; c->keeps && e < c->experts; e++) {
        float share = (float)loads[e] / (float)tokens + 1e-9f; /* never decaying into slow subnormals */
        frequency[e] = share + long_kept * (frequency[e] - share);
        recency[e] = share + short_kept * (recency[e] - share);
    }
}

static slot_claim give(expert_cache *c, int32_t slot, int layer, uint32_t expert) {
    if (slot == NO_SLOT)
        return (slot_claim){NO_SLOT, 0};
    vacate(c, slot);
    c->owners[slot] = (slot_owner){(uint32_t)layer, expert};
    c->slots[owner_of(c, slot)] = slot;
    c->held[layer] += is_movable(c, slot);
    return (slot_claim){slot, c->tickets[slot]};
}

slot_claim cache_pin(expert_cache *c, int layer, uint32_t expert) {
    return give(c, (int32_t)c->pinned_so_far++, layer, expert);
}

/* The fullest of the layers from `first` up to `end`, or -1 if they hold nothing. */
static int fullest_layer(const expert_cache *c, int first, int end) {
    int fullest = -1;
    for (int layer = first; layer < end; layer++)
        if (c->held[layer] && (fullest < 0 || c->held[layer] >= c->held[fullest]))
            fullest = layer;
    return fullest;
}

/* The layer's slot of least worth, or with `by_age` the one that was used first. */
static int32_t victim_in(const expert_cache *c, int layer, bool by_age) {
    int32_t victim = NO_SLOT;
    double least = INFINITY;
    for (uint32_t e = 0; layer >= 0 && e < c->experts; e++) {
        int32_t slot = c->slots[index_of(c, layer, e)];
        if (!is_movable(c, slot) || c->tickets[slot] == CLAIMED)
            continue;
        double key = worth(c, index_of(c, layer, e)) + (by_age ? 2.0 * (double)c->tickets[slot] : 0);
        if (key < least) {
            least = key;
            victim = slot;
        }
    }
    return victim;
}

/* Best is a layer that this pass is done with. One still to come costs another upload, but the one that ran
 * last would make the link wait for it. */
static int32_t choose_victim(const expert_cache *c, int layer, bool recycle) {
    int running = c->last_layer < layer ? c->last_layer : layer;
    int donor = fullest_layer(c, 0, running);
    donor = donor < 0 ? fullest_layer(c, layer + 1, (int)c->layers) : donor;
    donor = donor < 0 ? fullest_layer(c, running, layer) : donor;
    return donor >= 0 ? victim_in(c, donor, false) : victim_in(c, recycle ? layer : -1, true);
}

slot_claim cache_claim(expert_cache *c, int layer, uint32_t expert, bool recycle) {
    int32_t slot;
    if (c->keeps && c->cursor == c->movable_slots)
        slot = choose_victim(c, layer, recycle);
    else if (c->held[layer] == c->movable_slots && !recycle)
        slot = NO_SLOT;
    else
        slot = (int32_t)(c->pinned + c->cursor++ % c->movable_slots);
    slot_claim claim = give(c, slot, layer, expert);
    if (slot != NO_SLOT)
        c->tickets[slot] = CLAIMED;
    return claim;
}

slot_claim cache_admit(expert_cache *c, int layer, site *const *homes, uint32_t *expert) {
    float best = 0;
    for (uint32_t e = 0; c->keeps && e < c->experts; e++) {
        size_t index = index_of(c, layer, e);
        if (c->slots[index] == NO_SLOT && !homes[e] && worth(c, index) > best) {
            best = worth(c, index);
            *expert = e;
        }
    }
    int32_t slot = NO_SLOT;
    if (best > 0 && c->cursor < c->movable_slots)
        return give(c, (int32_t)(c->pinned + c->cursor++), layer, *expert);
    const int donors[] = {fullest_layer(c, 0, (int)c->layers), layer};
    float bar = best / ADMISSION_MARGIN;
    for (size_t i = 0; best > 0 && i < COUNT_OF(donors); i++) {
        int32_t victim = victim_in(c, donors[i], false);
        if (victim != NO_SLOT && worth(c, owner_of(c, victim)) < bar) {
            bar = worth(c, owner_of(c, victim));
            slot = victim;
        }
    }
    return give(c, slot, layer, *expert);
}

void cache_begin_layer(expert_cache *c, int layer) {
    if (!c->keeps && layer <= c->last_layer)
        c->cursor = 0;
}

void cache_used(expert_cache *c, const int32_t *slots, uint64_t ticket) {
    for (uint32_t e = 0; e < c->experts; e++)
        if (slots[e] != NO_SLOT)
            c->tickets[slots[e]] = ticket;
}

void cache_end_layer(expert_cache *c, int layer) {
    c->last_layer = layer;
    for (uint32_t e = 0; !c->keeps && e < c->experts; e++)
        if (is_movable(c, cache_slots(c, layer)[e]))
            vacate(c, cache_slots(c, layer)[e]);
}
