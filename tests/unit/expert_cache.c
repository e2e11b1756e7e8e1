/* The books of a pool of experts, and the policy that shares a layer out. */
#include "experts/cache.h"
#include "experts/policy.h"
#include "ops/fill.h"

#include <criterion/criterion.h>
#include <math.h>

enum { LAYER_COUNT = 12, EXPERTS = 32, USED = 4, ALL_EXPERTS = LAYER_COUNT * EXPERTS };

static site *const no_homes[EXPERTS];

static expert_cache *cache_of(uint32_t slots, bool caches) {
    sluice_error err;
    expert_cache *c =
        cache_new(&(expert_pool){.slots = slots, .caches = caches}, LAYER_COUNT, EXPERTS, USED, &err);
    cr_assert(c);
    return c;
}

static void expect_distinct_slots(const expert_cache *c) {
    bool taken[ALL_EXPERTS] = {0};
    for (int i = 0; i < ALL_EXPERTS; i++) {
        int32_t slot = cache_slots(c, i / EXPERTS)[i % EXPERTS];
        cr_assert(slot == NO_SLOT || !taken[slot]);
        taken[MAX(slot, 0)] |= slot != NO_SLOT;
    }
}

/* A pass that needs every expert. Returns its uploads; none may have to wait for the layer just before. */
static uint32_t stream_all(expert_cache *c, uint64_t *ticket) {
    uint32_t uploads = 0;
    for (int layer = 0; layer < LAYER_COUNT; layer++) {
        cache_begin_layer(c, layer);
        for (uint32_t e = 0; e < EXPERTS; e++) {
            if (cache_slots(c, layer)[e] != NO_SLOT)
                continue;
            slot_claim claim = cache_claim(c, layer, e, false);
            cr_assert(claim.slot != NO_SLOT && (!layer || claim.ticket < *ticket));
            uploads++;
        }
        expect_distinct_slots(c);
        cache_used(c, cache_slots(c, layer), ++*ticket);
        cache_end_layer(c, layer);
    }
    return uploads;
}

Test(expert_cache, long_prompts_do_not_sweep_the_cache_out) {
    enum { SLOTS = ALL_EXPERTS / 2 };
    expert_cache *c = cache_of(SLOTS, true);
    uint64_t ticket = 0;
    cr_expect_eq(stream_all(c, &ticket), ALL_EXPERTS);
    for (int i = 0; i < 5; i++)
        cr_expect_leq(stream_all(c, &ticket), ALL_EXPERTS - SLOTS + 2 * EXPERTS);
    cache_free(c);
}

Test(expert_cache, nothing_stays_when_it_is_off) {
    expert_cache *c = cache_of(2 * EXPERTS, false);
    uint64_t ticket = 0;
    uint32_t expert;
    cr_expect(stream_all(c, &ticket) == ALL_EXPERTS && stream_all(c, &ticket) == ALL_EXPERTS);
    cr_expect_eq(cache_admit(c, 0, no_homes, &expert).slot, NO_SLOT);
    cache_free(c);
}

/* Steps in which nine picks of ten are among eight experts from `first` on. Returns the last 100's hit rate.
 */
static double decode(expert_cache *c, uint32_t first, uint64_t *random) {
    uint32_t hits = 0;
    for (int step = 0; step < 300 * LAYER_COUNT; step++) {
        int layer = step % LAYER_COUNT;
        uint32_t loads[EXPERTS] = {0}, expert;
        for (int picked = 0; picked < USED;) {
            size_t e =
                random_below(random, 10) ? first + random_below(random, 8) : random_below(random, EXPERTS);
            picked += !loads[e];
            hits += !loads[e] && step >= 200 * LAYER_COUNT && cache_slots(c, layer)[e] != NO_SLOT;
            loads[e] = 1;
        }
        cache_observe(c, layer, loads, 1);
        cache_admit(c, layer, no_homes, &expert);
    }
    expect_distinct_slots(c);
    return hits / (100.0 * LAYER_COUNT * USED);
}

Test(expert_cache, it_follows_a_change_of_subject) {
    expert_cache *c = cache_of(10 * LAYER_COUNT, true);
    uint64_t random = 1;
    cr_expect_gt(decode(c, 0, &random), 0.88);
    cr_expect_gt(decode(c, 20, &random), 0.88);
    cache_free(c);
}

static split_choice choose(float tokens, double upload) {
    expert_load loads[EXPERTS];
    for (uint32_t e = 0; e < EXPERTS; e++)
        loads[e] = (expert_load){e, 1 + tokens / (float)(e + 1)};
    split_costs costs = {
        .gpu = {5e-6, 1e-7}, .cpu = {50e-6, 5e-6}, .upload = upload, .forced = -1, .worth_caching = INFINITY};
    return policy_choose(&costs, loads, EXPERTS);
}

Test(expert_policy, the_share_grows_with_the_prompt_and_with_the_link) {
    cr_expect_eq(choose(0, 120e-6).streamed, 0);
    cr_expect_geq(choose(30000, 120e-6).streamed, EXPERTS - 4);
    split_choice wide = choose(400, 120e-6), narrow = choose(400, 1e-3);
    cr_expect(narrow.streamed > 0 && narrow.streamed < wide.streamed && wide.streamed < EXPERTS);
    cr_expect_float_eq(wide.cpu_done, wide.gpu_done, 300e-6, "the two end within one expert's time");
}
