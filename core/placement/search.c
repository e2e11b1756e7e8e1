/* Which GPUs to use. The best single one comes first, and each other joins only if that makes nothing slower.
 */
#include "placement/sizing.h"

#include <math.h>

/* The lengths of prompt that plans are compared on; 1 is a step, and counts as much as three others. */
static const uint32_t lengths[] = {1, 16, 128, 1024, 4096, 16384};
enum { LENGTHS = COUNT_OF(lengths), STEP_WEIGHT = 3 };
/* A difference smaller than this is none. */
#define NOTICEABLE 1.02

#define TOO_SMALL "its memory, or its largest buffer, is too small to help"

typedef struct {
    choice choice;
    bool fits, predicted;
    double seconds[LENGTHS];
} candidate;

static void predict(sizer *z, candidate *c) {
    z->choice = c->choice;
    if (c->predicted || !sizer_build(z))
        return;
    c->predicted = true;
    z->failed = !plan_measure_used(z->plan, z->err);
    for (size_t i = 0; !z->failed && i < LENGTHS; i++)
        c->seconds[i] = fmax(plan_predict(z->plan, lengths[i]), 1e-9);
}

/* How many times as fast `a` is as `b`, over all lengths. */
static double gain(sizer *z, candidate *a, candidate *b) {
    if (a->fits != b->fits || !a->fits)
        return a->fits ? INFINITY : b->fits ? 0 : 1;
    predict(z, a);
    predict(z, b);
    double sum = 0;
    for (size_t i = 0; !z->failed && i < LENGTHS; i++)
        sum += log(b->seconds[i] / a->seconds[i]) * (i ? 1 : STEP_WEIGHT);
    return exp(sum / (LENGTHS - 1 + STEP_WEIGHT));
}

/* The length at which `a` does worst against `b`. Both have been predicted. */
static size_t weakest_length(const candidate *a, const candidate *b, double *slowdown) {
    size_t worst = 0;
    for (size_t i = 1; i < LENGTHS; i++)
        worst = a->seconds[i] / b->seconds[i] > a->seconds[worst] / b->seconds[worst] ? i : worst;
    *slowdown = a->seconds[worst] / b->seconds[worst];
    return worst;
}

static bool is_improvement(sizer *z, candidate *a, candidate *b) {
    double slowdown = 1;
    if (gain(z, a, b) < NOTICEABLE)
        return !b->fits;
    if (b->fits)
        weakest_length(a, b, &slowdown);
    return slowdown < NOTICEABLE;
}

static candidate complete(sizer *z, choice shares, bool whole_layers) {
    sluice_error ignored;
    z->choice = shares;
    sizer_complete(z, whole_layers);
    return (candidate){z->choice, .fits = !z->failed && plan_check_fit(z->plan, z->config, &ignored)};
}

/* One that improves on `incumbent`, if there is one, beats one that does not. */
static void keep_better(sizer *z, candidate *best, candidate other, candidate *incumbent) {
    bool improves = incumbent && is_improvement(z, &other, incumbent);
    bool improved = incumbent && is_improvement(z, best, incumbent);
    if (improves != improved ? improves : gain(z, &other, best) > 1)
        *best = other;
}

static candidate best_for(sizer *z, choice shares, candidate *incumbent) {
    candidate best = complete(z, shares, false);
    bool caches = false;
    for (const share *s = best.choice.shares; s < best.choice.shares + best.choice.count; s++)
        caches |= s->slots && !s->resident && s->site->settings.expert_cache == CACHE_AUTO;
    if (!caches)
        return best;
    /* A cache adapts to the routing, so whole layers must be clearly better. */
    candidate whole = complete(z, shares, true);
    if (is_improvement(z, &whole, &best) || (incumbent && !is_improvement(z, &best, incumbent)))
        keep_better(z, &best, whole, incumbent);
    return best;
}

static void explain(sizer *z, site *s, candidate *with, candidate *without) {
    plan *p = z->plan;
    double slowdown = 1;
    bool compared = gain(z, with, without) > 0 && with->predicted && without->predicted && !z->failed;
    uint32_t length = compared ? lengths[weakest_length(with, without, &slowdown)] : 0;
    double percent = 100 * (slowdown - 1);
    if (!with->fits)
        s->left_out = TOO_SMALL;
    else if (slowdown < NOTICEABLE)
        s->left_out = "it would make nothing faster";
    else if (length == 1)
        s->left_out =
            arena_printf(&p->memory, z->err, "generating would take %.0f%% longer with it", percent);
    else
        s->left_out = arena_printf(&p->memory, z->err,
                                   "a prompt of %u tokens would take %.0f%% longer with it", length, percent);
    z->failed |= !s->left_out;
}

static choice with_first(choice c, size_t index) {
    share first = c.shares[index];
    c.shares[index] = c.shares[0];
    c.shares[0] = (share){first.site, .layers = ALL_LAYERS};
    return c;
}

static bool first_overflows(const sizer *z, size_t unused) {
    (void)unused;
    return !share_fits(z, 0);
}

static choice in_proportion(choice c, size_t joining, uint32_t layers) {
    double total = 0;
    c.shares[joining].layers = 1;
    for (size_t i = 0; i < c.count; i++)
        total += c.shares[i].layers ? (double)c.shares[i].site->budget : 0;
    for (size_t i = 1; i < c.count; i++)
        if (c.shares[i].layers)
            c.shares[i].layers = (uint32_t)(layers * (double)c.shares[i].site->budget / fmax(total, 1));
    return c;
}

/* A GPU joins with as many whole layers as it holds, with only as many as the first cannot hold, or with
 * layers in proportion to its memory and a cache of its own. */
static candidate best_with(sizer *z, size_t joining, candidate *incumbent) {
    uint32_t layers = z->plan->model->dims.layers, open = layers - 1;
    choice most = incumbent->choice;
    most.shares[0].layers = ALL_LAYERS;
    for (size_t i = 1; i < most.count; i++)
        open -= most.shares[i].layers;
    choice proportional = in_proportion(most, joining, layers);
    uint32_t *taken = &z->choice.shares[joining].layers;
    z->choice = most;
    sizer_reset(z);
    z->choice.chunk = MIN(incumbent->choice.chunk, lengths[LENGTHS - 1]);
    sizer_maximise(z, taken, MIN(open, 1), open, 1, share_fits, joining);
    most = z->choice;
    sizer_maximise(z, taken, 0, *taken, 1, first_overflows, 0);
    choice fewest = z->choice;
    fewest.shares[joining].layers++;

    candidate best = best_for(z, most, incumbent);
    if (fewest.shares[joining].layers < most.shares[joining].layers)
        keep_better(z, &best, best_for(z, fewest, incumbent), incumbent);
    keep_better(z, &best, best_for(z, proportional, incumbent), incumbent);
    return best;
}

/* A GPU that nobody asked for and that cannot even be measured is left out, rather than stopping the run. */
static choice list_gpus(sizer *z) {
    plan *p = z->plan;
    choice c = {0};
    for (site *s = p->sites; s < p->cpu && c.count < MOST_SHARES; s++) {
        sluice_error failure;
        if (site_home(s) && (s->device->asked_for || plan_measure(p, s, &failure)))
            c.shares[c.count++].site = s;
        else if (site_home(s) && !(s->left_out = arena_printf(&p->memory, z->err, "%s", failure.message)))
            z->failed = true;
    }
    return c;
}

static candidate best_single(sizer *z, choice none) {
    candidate best = best_for(z, with_first(none, 0), NULL);
    for (size_t i = 1; i < none.count; i++)
        keep_better(z, &best, best_for(z, with_first(none, i), NULL), NULL);
    return best;
}

static choice best_with_gpus(sizer *z, choice none) {
    candidate best = best_single(z, none);
    share first = best.choice.shares[0];
    for (size_t i = 1; i < none.count && !z->failed; i++) {
        candidate joined = best_with(z, i, &best);
        if (is_improvement(z, &joined, &best))
            best = joined;
        else
            explain(z, best.choice.shares[i].site, &joined, &best);
    }
    if (!first.site->device->asked_for && !z->failed) {
        candidate cpu = best_for(z, none, NULL);
        bool gpus_help = is_improvement(z, &best, &cpu);
        for (size_t i = 0; !gpus_help && i < none.count; i++)
            explain(z, none.shares[i].site, &best, &cpu);
        best = gpus_help ? best : cpu;
    }
    if (!first.layers)
        first.site->left_out = TOO_SMALL;
    return best.choice;
}

bool plan_search(plan *p, const sluice_config *config, sluice_error *err) {
    /* A share that the user forces on prompts is no reason to place anything differently. */
    sluice_config unforced = *config;
    unforced.streamed_share = config->streamed_share > 0 ? -1 : config->streamed_share;
    sizer z = {p, &unforced, err, .failed = false};
    choice none = list_gpus(&z);
    choice best = none.count ? best_with_gpus(&z, none) : complete(&z, none, false).choice;
    return !z.failed && plan_build(p, config, &best, err);
}
