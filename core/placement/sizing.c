/* A GPU's memory goes first to what every token needs: attention, routers, shared experts and the KV cache.
 * Then come slots to stream two layers of experts through, then a larger chunk, and the rest holds experts.
 */
#include "placement/sizing.h"

enum {
    USUAL_CHUNK = 2048,
    LEAST_CHUNK = 256,
    MOST_RESIDENT_CHUNK = 8192, /* more gains nothing where no weights cross a link */
    MOST_STREAMING_CHUNK = 16384,
    LEAST_CONTEXT = 4096,      /* even where the weights alone fill the memory */
    LEAST_GPU_CONTEXT = 8192,  /* rather than go below this, layers go to the CPU */
    USUAL_GPU_CONTEXT = 32768, /* more is taken only from memory that no weight could use */
    MOST_CONTEXT = 1 << 24,
    CONTEXT_STEP = 1024,
    CHUNK_STEP = 1024,
    STREAMED_LAYERS = 2,
};

static uint32_t full_context(const sizer *z) {
    return z->config->context ? (uint32_t)z->config->context
                              : MIN(z->plan->model->dims.context, MOST_CONTEXT);
}

/* A context that the user set is its own limit in both directions. */
static uint32_t context_near(const sizer *z, uint32_t tokens) {
    return z->config->context ? full_context(z) : MIN(full_context(z), tokens);
}

void sizer_reset(sizer *z) {
    choice *c = &z->choice;
    c->context = context_near(z, USUAL_GPU_CONTEXT);
    c->chunk = USUAL_CHUNK;
    c->embeds = true;
    for (size_t i = 0; i < c->count; i++) {
        c->shares[i].resident = ALL_LAYERS;
        c->shares[i].slots = 0;
        z->least_room[i] = 0;
    }
}

bool sizer_build(sizer *z) {
    z->failed = z->failed || !plan_build(z->plan, z->config, &z->choice, z->err);
    return !z->failed;
}

bool share_fits(const sizer *z, size_t share_index) {
    const site *s = z->choice.shares[share_index].site;
    return z->failed || !plan_uses(z->plan, s) || plan_room(z->plan, s) >= z->least_room[share_index];
}

static bool shares_fit(const sizer *z, size_t unused) {
    (void)unused;
    size_t i = 0;
    while (i < z->choice.count && share_fits(z, i))
        i++;
    return i == z->choice.count;
}

static bool all_fits(const sizer *z, size_t unused) {
    return shares_fit(z, unused) && plan_host_room(z->plan, z->config, false) >= 0;
}

static bool all_fits_comfortably(const sizer *z, size_t unused) {
    return shares_fit(z, unused) && plan_host_room(z->plan, z->config, true) >= 0;
}

void sizer_maximise(sizer *z, uint32_t *field, uint32_t least, uint32_t most, uint32_t step,
                    choice_test *test, size_t share_index) {
    *field = MAX(least, most);
    if (!sizer_build(z) || most <= least || test(z, share_index))
        return;
    uint32_t passes = 0, fails = howmany(most - least, step); /* in steps above the least */
    while (fails - passes > 1 && !z->failed) {
        uint32_t middle = passes + (fails - passes) / 2;
        *field = least + middle * step;
        *(sizer_build(z) && test(z, share_index) ? &passes : &fails) = middle;
    }
    *field = least + passes * step;
    sizer_build(z);
}

static void fit_context(sizer *z, uint32_t least, uint32_t most, choice_test *test) {
    sizer_maximise(z, &z->choice.context, MIN(context_near(z, least), most), most, CONTEXT_STEP, test, 0);
}

static bool has_no_oversized_work(const sizer *z, size_t unused) {
    (void)unused;
    return !z->plan->layout.cramped;
}

static void fit_chunk(sizer *z, choice_test *test) {
    sizer_maximise(z, &z->choice.chunk, LEAST_CHUNK, z->choice.chunk, LEAST_CHUNK, test, 0);
}

/* Gives up what is least missed first, until the GPUs hold what is left. */
static void shed(sizer *z) {
    choice *c = &z->choice;
    fit_chunk(z, has_no_oversized_work);
    if (z->failed || shares_fit(z, 0))
        return;
    c->embeds = false;
    sizer_build(z);
    for (size_t i = 0; i < c->count; i++)
        c->shares[i].resident = share_fits(z, i) ? ALL_LAYERS : 0;
    fit_context(z, LEAST_GPU_CONTEXT, c->context, shares_fit);
    if (!share_fits(z, 0) && c->shares[0].layers)
        sizer_maximise(z, &c->shares[0].layers, 0, z->plan->model->dims.layers, 1, share_fits, 0);
}

/* A cache of a given size is a constraint, like the rules. */
static void reserve_slots(sizer *z, size_t index) {
    share *s = &z->choice.shares[index];
    const expert_pool *pool = &s->site->pool;
    const device_settings *settings = &s->site->settings;
    if (!pool->movable)
        return;
    if (settings->expert_cache == CACHE_SIZED) {
        s->slots = (uint32_t)MIN(pool->movable, settings->expert_cache_bytes / pool->slot_bytes);
        sizer_build(z);
    } else if (z->config->streamed_share != 0) {
        uint32_t wanted = MIN(pool->movable, STREAMED_LAYERS * z->plan->model->dims.experts);
        sizer_maximise(z, &s->slots, 0, wanted, 1, share_fits, index);
    }
}

/* It may take a third of what a GPU has left, or all of that if neither experts nor the context want it. */
static void grow_chunk(sizer *z, uint32_t most, bool context_grows) {
    choice *c = &z->choice;
    choice_test *test = all_fits_comfortably(z, 0) ? all_fits_comfortably : all_fits;
    for (size_t i = 0; i < c->count; i++)
        if (context_grows || c->shares[i].site->pool.movable)
            z->least_room[i] = plan_room(z->plan, c->shares[i].site) / 3 * 2;
    sizer_maximise(z, &c->chunk, c->chunk, most, CHUNK_STEP, test, 0);
    memset(z->least_room, 0, sizeof z->least_room);
}

static void fill_with_experts(sizer *z, size_t index, bool whole_layers) {
    share *s = &z->choice.shares[index];
    bool may_cache = s->site->settings.expert_cache == CACHE_AUTO;
    if (!s->site->pool.movable)
        return;
    if (!s->resident && (whole_layers || !may_cache))
        sizer_maximise(z, &s->resident, 0, MIN(s->layers, z->plan->model->dims.layers), 1, share_fits, index);
    if (may_cache && s->site->pool.movable && !z->failed) {
        const expert_pool *pool = &s->site->pool;
        uint64_t more = (uint64_t)MAX(plan_room(z->plan, s->site), 0) / pool->slot_bytes;
        uint32_t least = MIN(s->slots, pool->movable);
        sizer_maximise(z, &s->slots, least, (uint32_t)MIN(pool->movable, least + more), 1, share_fits, index);
    }
}

/* Whether some GPU is in use, and whether weights stay in host memory that it could have had. */
static bool uses_gpu(const sizer *z, bool *partly) {
    const choice *c = &z->choice;
    uint64_t layers = 0;
    bool used = false;
    *partly = false;
    for (const share *s = c->shares; s < c->shares + c->count; s++) {
        used |= plan_uses(z->plan, s->site);
        *partly |= s->site->pool.movable > 0;
        layers += s->layers;
    }
    *partly |= used && layers < z->plan->model->dims.layers;
    return used;
}

void sizer_complete(sizer *z, bool whole_layers) {
    choice *c = &z->choice;
    bool partly, streams = false;
    sizer_reset(z);
    shed(z);
    for (size_t i = 0; i < c->count && !z->failed; i++) {
        reserve_slots(z, i);
        streams |= c->shares[i].slots && z->config->streamed_share != 0;
    }
    if (!z->failed && !all_fits(z, 0))
        fit_context(z, LEAST_CONTEXT, c->context, all_fits);
    if (!z->failed && !shares_fit(z, 0))
        fit_chunk(z, shares_fit);
    if (z->failed)
        return;
    if (uses_gpu(z, &partly) && all_fits(z, 0))
        grow_chunk(z, streams ? MOST_STREAMING_CHUNK : MOST_RESIDENT_CHUNK, !partly && !z->config->context);
    for (size_t i = 0; i < c->count && !z->failed; i++)
        fill_with_experts(z, i, whole_layers);
    if (!partly && !z->failed)
        fit_context(z, LEAST_CONTEXT, full_context(z), all_fits_comfortably);
}
