/* How long a plan should take. Nodes take their turns; a split is put to the policy that will run it, with
 * routing as skewed as a trained model's. */
#include "placement/plan.h"

#include "experts/split.h"
#include "graph/timing.h"

#include <math.h>

/* The busiest share s of a layer's experts gets s to this power of the picks. Over a few tokens that matches
 * the hit rates published for caches of recently used experts: 67% at an eighth, and 81% at a quarter. */
#define STEP_SKEW 0.2
#define PROMPT_SKEW 0.6
enum { STEP_TOKENS = 8 };

bool plan_measure(plan *p, site *s, sluice_error *err) {
    s->measured = s->measured || device_measure(p->devices, s->device, &s->rates, err);
    return s->measured;
}

bool plan_measure_used(plan *p, sluice_error *err) {
    bool ok = true;
    for (site *s = p->sites; ok && s <= p->cpu; s++)
        ok = !plan_uses(p, s) || plan_measure(p, s, err);
    return ok;
}

/* The share of a layer's movable experts that the cache has. A prompt's own stream takes two layers' room. */
static double cached_share(const expert_split *s, uint32_t tokens) {
    const expert_pool *pool = &s->head->site->pool;
    bool streams = tokens > STEP_TOKENS && s->forced != 0 && pool->slots < pool->movable;
    return pool->caches && pool->slots ? fmax(0, pool->slots - 2.0 * s->experts * streams) / pool->movable
                                       : 0;
}

/* Deals out the picks, the cached experts being the busiest. Lists the rest of the movable ones in the split,
 * and leaves each pinned expert's tokens in its loads. Rounding differs from layer to layer, so it evens out.
 */
static uint32_t deal(const expert_split *s, uint32_t tokens, expert_speed gpu, double *cached_seconds) {
    double picks = (double)tokens * s->head->op.experts.ids.shape[0], dealt = 0;
    double skew = tokens > STEP_TOKENS ? PROMPT_SKEW : STEP_SKEW, dither = fmod(s->head->layer * 0.618034, 1);
    uint32_t cached = (uint32_t)(cached_share(s, tokens) * s->experts + dither), missing = 0;
    for (uint32_t rank = 0; rank < s->experts; rank++) {
        double load = fmin(tokens, floor(picks * pow((rank + 1.0) / s->experts, skew) + dither) - dealt);
        uint32_t e = (uint32_t)((rank * UINT64_C(7919) + (uint64_t)s->head->layer * 31) % s->experts);
        dealt += load;
        s->loads[e] = (uint32_t)load;
        if (s->homes[e] == s->head->site || (!s->homes[e] && rank < cached))
            *cached_seconds += expert_seconds(gpu, load);
        else if (!s->homes[e] && load > 0)
            s->missing[missing++] = (expert_load){e, (float)load};
    }
    return missing;
}

/* Helpers work at the same time as the main site, but their sums come back afterwards. */
static double with_helpers(const expert_split *s, pass_size size, double seconds) {
    double gathering = 0;
    for (const split_helper *h = s->helpers; h; h = h->next) {
        double busy = node_seconds(h->sends[SPLIT_X], size, 0);
        for (uint32_t e = 0; e < s->experts; e++)
            busy +=
                s->homes[e] == h->work->site ? expert_seconds(split_speed(s, h->work->site), s->loads[e]) : 0;
        seconds = fmax(seconds, busy);
        gathering += node_seconds(h->fetch, size, 0) + node_seconds(h->deliver, size, 0);
    }
    return seconds + gathering;
}

static double split_seconds(const expert_split *s, pass_size size, double *link_idle) {
    uint32_t tokens = size.rows[((const graph_value *)s->head->op.experts.x.buffer)->rows];
    bool is_prompt = size.rows[PER_TOKEN] > 1;
    split_costs costs = split_costs_of(s, tokens, is_prompt);
    uint32_t count = deal(s, tokens, costs.gpu, &costs.gpu_free);
    const expert_load *missing = s->missing;
    policy_sort(s->missing, count);
    split_forecast ahead = policy_forecast(costs, missing, count, is_prompt ? *link_idle : 0);
    for (; ahead.uploads--; missing++, count--)
        costs.gpu_free += expert_seconds(costs.gpu, missing->tokens);
    split_choice chosen = policy_choose(&costs, missing, count);
    *link_idle = policy_link_idle(chosen);
    const device_rates *rates = &s->head->site->rates;
    double fetching = site_home(s->head->site) && chosen.streamed < count ? costs.fetch : 0;
    return rates->round_trip_seconds + 3 * rates->op_seconds + fetching +
           with_helpers(s, size, chosen.all_done);
}

double plan_predict_pass(const plan *p, pass_size size, uint32_t depth) {
    double seconds = 0, link_idle = 0;
    for (const graph_node *node = p->graph.nodes; node; node = node->next) {
        double own =
            node->split ? split_seconds(node->split, size, &link_idle) : node_seconds(node, size, depth);
        link_idle += !node->split && node->site->pool.slots ? own : 0;
        seconds += own;
    }
    return seconds;
}

/* A pass's time is nearly linear in its depth, so the middle one stands for all. */
double plan_predict(const plan *p, uint32_t tokens) {
    uint32_t passes = howmany(tokens, p->capacity.chunk), each = howmany(tokens, passes);
    pass_size size = {{[PER_TOKEN] = each, [PER_OUTPUT] = 1, [PER_SPAN] = 1}};
    return passes * plan_predict_pass(p, size, (tokens - each) / 2);
}
