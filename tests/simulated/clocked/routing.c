/* Made-up routing, which is the same under every plan: each layer has its own stream of picks. A pick repeats
 * one of the last few tokens' picks, or else follows the layer's skewed liking for some experts. */
#include "base/random.h"
#include "clocked.h"

#include <math.h>
#include <string.h>

enum { MOST_LAYERS = 256, MOST_USED = 32, RECENT_TOKENS = 2, DRAWS = 4096 };
static const double REPEAT_CHANCE = 0.5;
static const double SKEW = 1.0; /* the nth most liked expert is drawn in proportion to n^-SKEW */

typedef struct {
    sluice_tensor router;
    uint64_t random, tokens;
    uint16_t draws[DRAWS];
    int32_t recent[RECENT_TOKENS][MOST_USED];
} layer;

static layer layers[MOST_LAYERS];
static size_t layer_count;
static sluice_tensor last_weight;

static void fill_draws(layer *l, uint32_t experts) {
    uint16_t by_liking[MOST_EXPERTS] = {0};
    double total = 0, so_far = 0;
    for (uint32_t i = 0; i < experts; i++) {
        uint32_t other = random_bits(&l->random) % (i + 1);
        by_liking[i] = by_liking[other];
        by_liking[other] = i;
        total += pow(i + 1, -SKEW);
    }
    for (uint32_t i = 0, filled = 0; i < experts; i++)
        for (so_far += pow(i + 1, -SKEW); filled < DRAWS && filled < so_far / total * DRAWS; filled++)
            l->draws[filled] = by_liking[i];
}

/* A layer is known by the weights of the product before its route op, and numbered as it first appears. */
static layer *find_layer(uint32_t experts) {
    for (layer *l = layers; l < layers + layer_count; l++)
        if (l->router.buffer == last_weight.buffer && l->router.offset == last_weight.offset)
            return l;
    if (layer_count == MOST_LAYERS)
        return NULL;
    layer *added = &layers[layer_count++];
    *added = (layer){.router = last_weight, .random = layer_count << 32};
    fill_draws(added, experts);
    return added;
}

static int32_t pick(layer *l, uint32_t used) {
    uint64_t bits = random_bits(&l->random);
    bool repeats = l->tokens >= RECENT_TOKENS && (double)(bits >> 48) < REPEAT_CHANCE * 0x10000;
    return repeats ? l->recent[bits % RECENT_TOKENS][(uint16_t)(bits >> 16) % used] : l->draws[bits % DRAWS];
}

static void route_token(layer *l, int32_t *ids, uint32_t used) {
    for (uint32_t count = 0; count < used;) {
        ids[count] = pick(l, used);
        uint32_t first = 0;
        while (ids[first] != ids[count])
            first++;
        count += first == count;
    }
    memcpy(l->recent[l->tokens++ % RECENT_TOKENS], ids, used * sizeof *ids);
}

bool routing_follow(const clocked *c, const sluice_op *op, sluice_fault *fault) {
    if (op->kind == SLUICE_OP_LINEAR)
        last_weight = op->linear.projections[0].weight;
    if (op->kind != SLUICE_OP_ROUTE)
        return true;
    const sluice_tensor *ids = &op->route.ids;
    uint32_t experts = op->route.logits.shape[0];
    layer *l = experts <= MOST_EXPERTS && ids->shape[0] <= MOST_USED ? find_layer(experts) : NULL;
    if (!l)
        *fault = (sluice_fault){"there are too many layers or experts for the virtual clock"};
    for (size_t token = 0; l && token < ids->shape[1]; token++)
        route_token(l, integers(c, ids, token), ids->shape[0]);
    return l;
}
