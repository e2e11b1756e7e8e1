/* The lookup, and the lengths of drafts for real models' shapes on a described machine. */
#include "base/random.h"
#include "engine/draft.h"
#include "sluice_internal.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PROMPT = 400, REPLY = 400, VOCABULARY = 500 };

static step_costs costs_of(const char *preset) {
    char path[] = BUILD_DIR "/drafts-XXXXXX";
    sluice_error err;
    close(mkstemp(path));
    sluice_config *config = sluice_config_new(&err);
    cr_assert(config && sluice_synth(preset, path, &(sluice_synth_options){.headers_only = true}, &err) &&
                  sluice_config_set(config, "path", path, &err) &&
                  sluice_config_set(config, "context", "4096", &err) &&
                  sluice_config_set(config, "machine", SOURCE_DIR "/conf/machines/cpu-only.ini", &err),
              "%s", err.message);
    sluice_model *model = sluice_model_open(config, &err);
    unlink(path);
    plan p;
    step_costs costs;
    cr_assert(model && plan_make(&p, model, config, &err), "%s", err.message);
    step_costs_init(&costs, &p);
    plan_free(&p);
    sluice_model_close(model);
    sluice_config_free(config);
    return costs;
}

/* The predicted speed-up of a reply that copies its prompt, with a share of the tokens changed. */
static double speedup(const step_costs *costs, double changed, uint64_t seed) {
    int32_t truth[PROMPT + REPLY], text[PROMPT + REPLY];
    for (int32_t i = 0; i < PROMPT + REPLY; i++)
        truth[i] = i < PROMPT || random_unit(&seed) < changed ? (int32_t)(random_bits(&seed) % VOCABULARY)
                                                              : truth[i - PROMPT];
    draft *d = &(draft){0};
    double seconds = 0;
    for (int32_t count = PROMPT, rereads = 0; count < PROMPT + REPLY;) {
        memcpy(text, truth, sizeof text);
        int32_t most = rereads ? 0 : MIN(MOST_DRAFTED, PROMPT + REPLY - count - 1);
        draft_begin(d, (draft_subject){.text = text, .count = count, .most = most});
        while (d->lookup.strength && d->offered < most)
            draft_offer_text(d);
        drafts_choose(&d, 1, most, costs);
        seconds += costs->passes[1 + rereads + d->length];
        while (draft_accepts(d, truth[count++]))
            continue;
        rereads = costs->snapshot > 0 && d->accepted < d->length ? d->accepted + 1 : 0;
        seconds += ((d->length > 0) + (rereads > 0)) * costs->snapshot;
        if (d->length)
            draft_end(d, rereads);
    }
    return REPLY * costs->passes[1] / seconds;
}

Test(drafts, cost_more_where_each_token_has_its_own_experts) {
    step_costs dense = costs_of("qwen2.5-coder-7b"), routed = costs_of("qwen3-30b-a3b");
    cr_expect_lt(dense.passes[2] / dense.passes[1], 1.2);
    cr_expect_gt(routed.passes[2] / routed.passes[1], 1.5, "its experts are 57%% of what a step reads");
    cr_expect_gt(step_costs_added(&dense, 1, 1, 30000), 2 * step_costs_added(&dense, 1, 1, 0));
}

Test(drafts, never_lose_two_percent_by_their_own_prices) {
    static const char *const presets[] = {"qwen3-30b-a3b", "qwen3-coder-next", "gpt-oss-20b"};
    for (size_t i = 0; i < COUNT_OF(presets); i++) {
        step_costs costs = costs_of(presets[i]);
        for (uint64_t percent = 0; percent <= 100; percent++)
            cr_expect_gt(speedup(&costs, (double)percent / 100, percent), percent ? 0.98 : 1.4,
                         "%s with %d%% changed", presets[i], (int)percent);
    }
}

static lookup look_through(const int32_t *text, int32_t count) {
    lookup l = {0};
    for (int32_t length = 1; length <= count; length++)
        lookup_advance(&l, text, length);
    return l;
}

Test(lookup, prefers_the_longest_match_and_then_the_latest) {
    const int32_t text[] = {1, 2, 3, 50, 2, 3, 60, 2, 3, 70, 1, 2, 3};
    cr_expect_eq(look_through(text, 4).strength, 0);
    cr_expect_eq(text[look_through(text, 8).source], 3);
    cr_expect_eq(text[look_through(text, 13).source], 50);
    lookup fresh = {0};
    lookup_advance(&fresh, text, 9);
    cr_expect_eq(text[fresh.source], 60);
}

Test(lookup, resumes_a_copy_one_token_after_an_edit) {
    const int32_t text[] = {1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19,
                            20, 21, 22, 23, 99, 11, 77, 78, 1, 2,  3,  4,  5,  6,  7,  8,  9,  99, 11};
    cr_expect_eq(text[look_through(text, COUNT_OF(text)).source], 12);
}
