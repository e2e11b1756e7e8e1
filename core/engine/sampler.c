/* Choosing the next token, in llama.cpp's order: penalties, top-k, top-p, min-p, temperature, one draw.
 *
 * Each filter keeps the likeliest tokens, so none needs them sorted: a selection in linear time finds the
 * cut. */
#include "engine/sampler.h"

#include "base/random.h"
#include "config/config.h"
#include "engine/logit_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { LONGEST_CHECKED_SHORTLIST = 256, TOKENS_IN_BLOCK = 512, UNBRANCHED_RUN = 64 };

typedef struct {
    float logit;
    float weight; /* what the token counts for in the present step */
    int32_t token;
} candidate;

struct sluice_sampler {
    sluice_sampling settings;
    size_t size; /* of a row of logits */
    uint64_t random_state;
    candidate *candidates;
    float *penalised;
    int32_t *occurrences; /* all zero between calls */
};

static bool choose_seed(sluice_sampler *s, sluice_error *err) {
    s->random_state = (uint64_t)s->settings.seed;
    /* llama.cpp prints its "random" seed as 4294967295, and people copy that. */
    if (s->settings.seed >= 0 && s->settings.seed != UINT32_MAX)
        return true;
    return !getentropy(&s->random_state, sizeof s->random_state) ||
           FAIL_ERRNO(err, "cannot get a random seed, so give one with --seed");
}

sluice_sampler *sampler_new(const sluice_sampling *settings, int32_t logits, sluice_error *err) {
    if (logits < 1) {
        FAIL(err, "a sampler needs at least one logit, not %d", logits);
        return NULL;
    }
    sluice_sampler *s = allocate(1, sizeof *s, err);
    if (!s)
        return NULL;
    s->settings = *settings;
    s->size = (size_t)logits;
    s->candidates = allocate(s->size, sizeof *s->candidates, err);
    s->penalised = allocate(s->size, sizeof *s->penalised, err);
    s->occurrences = allocate(s->size, sizeof *s->occurrences, err);
    if (s->candidates && s->penalised && s->occurrences && choose_seed(s, err))
        return s;
    sluice_sampler_free(s);
    return NULL;
}

sluice_sampler *sluice_sampler_new(const sluice_config *config, int32_t logits, sluice_error *err) {
    return sampler_new(&config->sampling, logits, err);
}

void sluice_sampler_free(sluice_sampler *sampler) {
    if (!sampler)
        return;
    free(sampler->candidates);
    free(sampler->penalised);
    free(sampler->occurrences);
    free(sampler);
}

/* Points *logits at a penalised copy, if any penalty is on. */
static bool penalise(sluice_sampler *s, const float **logits, const int32_t *history, size_t count,
                     sluice_error *err) {
    const sluice_sampling *set = &s->settings;
    if (set->repeat_penalty == 1 && set->presence_penalty == 0 && set->frequency_penalty == 0)
        return true;
    size_t first = set->repeat_last_n < 0 ? 0 : count - MIN(count, (size_t)set->repeat_last_n);
    for (size_t i = first; i < count; i++)
        if ((size_t)history[i] >= s->size)
            return FAIL(err, "the history holds token %d, but there are only %zu", history[i], s->size);
    *logits = memcpy(s->penalised, *logits, s->size * sizeof **logits);
    for (size_t i = first; i < count; i++)
        s->occurrences[history[i]]++;
    for (size_t i = first; i < count; i++) {
        int32_t *times = &s->occurrences[history[i]];
        float *logit = &s->penalised[history[i]];
        if (!*times)
            continue;
        *logit = *logit > 0 ? *logit / set->repeat_penalty : *logit * set->repeat_penalty;
        *logit -= (float)*times * set->frequency_penalty + set->presence_penalty;
        *times = 0;
    }
    return true;
}

static void swap(candidate *a, candidate *b) {
    candidate held = *a;
    *a = *b;
    *b = held;
}

/* Moves to the front the fewest likeliest candidates, at least one, whose weights reach `target`, and returns
 * their number. Between equal logits the lower token wins. */
static size_t keep_likeliest(candidate *all, size_t count, double target) {
    uint64_t pivot_state = 0;
    size_t kept = 0, end = count;
    while (kept < end && (target > 0 || !kept)) {
        swap(&all[kept + random_bits(&pivot_state) % (end - kept)], &all[end - 1]);
        candidate pivot = all[end - 1];
        size_t split = kept;
        double weight = 0;
        for (size_t i = kept; i + 1 < end; i++) { /* with no branch, since none could be predicted */
            candidate c = all[i];
            bool wins = (c.logit > pivot.logit) | ((c.logit == pivot.logit) & (c.token < pivot.token));
            weight += c.weight * (float)wins;
            swap(&all[i], &all[split]);
            split += wins;
        }
        swap(&all[split], &all[end - 1]);
        if (split > kept && weight >= target) {
            end = split;
        } else {
            target -= weight + pivot.weight;
            kept = split + 1;
        }
    }
    return kept;
}

/* One pass that collects the `limit` likeliest tokens. Whenever the list has doubled it is cut back, which
 * raises the bar, so that nearly every logit costs one comparison. */
static bool collect(sluice_sampler *s, const float *logits, size_t limit, size_t *count, sluice_error *err) {
    float bar = -INFINITY;
    size_t held = 0, size = s->size;
    for (size_t token = 0; (token = logits_next_above(logits, token, size, bar)) < size; token++) {
        if (!isfinite(logits[token]))
            return FAIL(err, "the logit of token %zu is %s; the model's weights are damaged or overflow",
                        token, isnan(logits[token]) ? "NaN" : "infinite");
        s->candidates[held++] = (candidate){logits[token], 1, (int32_t)token};
        if (held == 2 * limit) {
            held = keep_likeliest(s->candidates, held, (double)limit);
            bar = s->candidates[held - 1].logit;
        }
    }
    *count = held > limit ? keep_likeliest(s->candidates, held, (double)limit) : held;
    return true;
}

/* Sets the weights to probabilities, but for their sum, which it returns. */
static double weigh(candidate *all, size_t count, float top, float temperature) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += all[i].weight = expf((all[i].logit - top) / temperature);
    return total;
}

static size_t keep_at_least(candidate *all, size_t count, float least) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (all[i].logit >= least)
            all[kept++] = all[i];
    return kept;
}

/* A race: each token takes an exponential time at the rate of its weight. Its luck depends only on the key
 * and on itself, so logits that differ a little, by rounding or by being a draft model's, mostly have one
 * winner. */
static int32_t draw(const candidate *all, size_t count, uint64_t key) {
    double best = INFINITY;
    int32_t winner = all[0].token;
    for (const candidate *c = all; c < all + count; c++) {
        double luck = random_unit(&(uint64_t){key + (uint64_t)c->token});
        /* The time is at least luck / weight, which spares most logarithms. */
        double time = luck < best * c->weight ? -log1p(-luck) / c->weight : INFINITY;
        if (time < best) {
            best = time;
            winner = c->token;
        }
    }
    return winner;
}

/* How many of the likeliest tokens the first filter keeps. */
static size_t shortlist_size(const sluice_sampler *s) {
    if (s->settings.temperature <= 0)
        return 1;
    return s->settings.top_k > 0 ? MIN((size_t)s->settings.top_k, s->size) : s->size;
}

static candidate likeliest(const candidate *all, size_t count) {
    candidate top = all[0];
    for (size_t i = 1; i < count; i++)
        top = all[i].logit > top.logit ? all[i] : top;
    return top;
}

/* The filters after top-k, and the draw. Top-p's share is of the tokens before min-p, whose weight is
 * `whole`. Given that, the two cuts commute, and the cheap one goes first. */
static int32_t filter_and_draw(sluice_sampler *s, size_t count, float top, double whole) {
    const sluice_sampling *set = &s->settings;
    candidate *all = s->candidates;
    if (set->min_p > 0)
        count = keep_at_least(all, count, top + logf(set->min_p));
    if (set->top_p < 1)
        count = keep_likeliest(all, count, set->top_p * whole);
    if (set->top_p >= 1 || set->temperature != 1)
        weigh(all, count, top, set->temperature);
    return draw(all, count, random_bits(&s->random_state));
}

static int32_t draw_from_shortlist(sluice_sampler *s, size_t count) {
    if (!count)
        return NO_TOKEN;
    if (s->settings.temperature <= 0)
        return s->candidates[0].token;
    float top = likeliest(s->candidates, count).logit;
    return filter_and_draw(s, count, top, s->settings.top_p < 1 ? weigh(s->candidates, count, top, 1) : 0);
}

static size_t collect_above(sluice_sampler *s, const float *logits, size_t token, size_t end, float bar) {
    size_t count = 0;
    while ((token = logits_next_above(logits, token, end, bar)) < end) {
        for (size_t run_end = MIN(token + UNBRANCHED_RUN, end); token < run_end; token++) {
            s->candidates[count] = (candidate){logits[token], 1, (int32_t)token};
            count += logits[token] > bar;
        }
    }
    return count;
}

/* With no filter at all, a block of tokens is drawn, and then a token of that block. */
static int32_t draw_unfiltered(sluice_sampler *s, const float *logits, float top) {
    size_t count = 0;
    uint64_t key = random_bits(&s->random_state);
    for (size_t first = 0; first < s->size; first += TOKENS_IN_BLOCK) {
        size_t size = MIN(TOKENS_IN_BLOCK, s->size - first);
        float weight = (float)logits_weight(logits + first, size, top, s->settings.temperature);
        if (weight > 0)
            s->candidates[count++] = (candidate){.weight = weight, .token = (int32_t)first};
    }
    size_t first = (size_t)draw(s->candidates, count, ~key);
    count = collect_above(s, logits, first, MIN(first + TOKENS_IN_BLOCK, s->size), -INFINITY);
    weigh(s->candidates, count, top, s->settings.temperature);
    return draw(s->candidates, count, key);
}

/* Without top-k, only the tokens that top-p and min-p might keep are listed. Those that weigh less than an
 * even share of what top-p drops cannot add up to that, so they are among the dropped. */
static int32_t draw_from_all(sluice_sampler *s, const float *logits, float top) {
    const sluice_sampling *set = &s->settings;
    if (set->top_p >= 1 && set->min_p <= 0)
        return draw_unfiltered(s, logits, top);
    double whole = set->top_p < 1 ? logits_weight(logits, s->size, top, 1) : 0;
    double least = MAX(set->min_p, (1 - set->top_p) * whole / (double)s->size);
    float bar = nextafterf(top + (float)log(0.99 * least), -INFINITY); /* a little lower, for rounding */
    size_t count = collect_above(s, logits, 0, s->size, bar);
    weigh(s->candidates, count, top, 1);
    return filter_and_draw(s, count, top, whole);
}

static bool draw_from_row(sluice_sampler *s, const float *logits, int32_t *token, sluice_error *err) {
    size_t count, limit = shortlist_size(s);
    bool is_wide = limit == s->size && limit > 1;
    if (!collect(s, logits, is_wide ? 1 : limit, &count, err))
        return false;
    *token =
        is_wide && count ? draw_from_all(s, logits, s->candidates[0].logit) : draw_from_shortlist(s, count);
    return true;
}

/* Where the likeliest tokens hold enough that the grammar allows, those are the shortlist that a mask would
 * leave. */
static bool try_shortlist(sluice_sampler *s, const float *logits, matcher *grammar, int32_t *token,
                          sluice_error *err) {
    size_t count, allowed = 0, limit = shortlist_size(s);
    if (!collect(s, logits, 2 * limit, &count, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (matcher_allows(grammar, s->candidates[i].token))
            s->candidates[allowed++] = s->candidates[i];
    if (allowed >= limit)
        *token = draw_from_shortlist(s, keep_likeliest(s->candidates, allowed, (double)limit));
    return true;
}

/* Without top-k and top-p, a mask changes no allowed token's weight, unless it removes the likeliest token,
 * from which min-p measures. So a draw that is allowed stands. */
static bool try_draw(sluice_sampler *s, const float *logits, matcher *grammar, int32_t *token,
                     sluice_error *err) {
    size_t count;
    if (!collect(s, logits, 1, &count, err))
        return false;
    if (!count || (s->settings.min_p > 0 && !matcher_allows(grammar, s->candidates[0].token)))
        return true;
    int32_t drawn = draw_from_all(s, logits, s->candidates[0].logit);
    *token = matcher_allows(grammar, drawn) ? drawn : NO_TOKEN;
    return true;
}

/* Asks the grammar about a few tokens, which costs far less than a mask. Leaves NO_TOKEN if that cannot give
 * the mask's distribution. */
static bool try_without_mask(sluice_sampler *s, const float *logits, matcher *grammar, int32_t *token,
                             sluice_error *err) {
    if (shortlist_size(s) <= LONGEST_CHECKED_SHORTLIST)
        return try_shortlist(s, logits, grammar, token, err);
    return shortlist_size(s) < s->size || s->settings.top_p < 1 || try_draw(s, logits, grammar, token, err);
}

bool sampler_pick(sluice_sampler *s, const float *logits, const int32_t *history, size_t history_count,
                  matcher *grammar, int32_t *token, sluice_error *err) {
    *token = NO_TOKEN;
    if (!penalise(s, &logits, history, history_count, err) ||
        (grammar && !try_without_mask(s, logits, grammar, token, err)))
        return false;
    if (*token != NO_TOKEN)
        return true;
    if (grammar) {
        logits = memmove(s->penalised, logits, s->size * sizeof *logits);
        if (!matcher_mask(grammar, s->penalised, s->size, err))
            return false;
    }
    return draw_from_row(s, logits, token, err);
}

bool sampler_foresee(sluice_sampler *s, const float *logits, const int32_t *history, size_t history_count,
                     int32_t ahead, int32_t *token, sluice_error *err) {
    uint64_t present = s->random_state;
    while (ahead--)
        random_bits(&s->random_state);
    bool ok = sluice_sample(s, logits, history, history_count, token, err);
    s->random_state = present;
    return ok;
}

bool sluice_sample(sluice_sampler *sampler, const float *logits, const int32_t *history, size_t history_count,
                   int32_t *token, sluice_error *err) {
    return sampler_pick(sampler, logits, history, history_count, NULL, token, err) &&
           (*token != NO_TOKEN || FAIL(err, "no token is possible: every logit is minus infinity"));
}

static int by_falling_value(const void *a, const void *b) {
    const sluice_token_value *first = a, *second = b;
    if (first->value != second->value)
        return first->value > second->value ? -1 : 1;
    return first->token - second->token;
}

bool sampler_rank(sluice_sampler *s, const float *logits, size_t most, ranking *ranks, sluice_error *err) {
    size_t count;
    if (!collect(s, logits, MAX(most, 1), &count, err))
        return false;
    float top = count ? likeliest(s->candidates, count).logit : 0;
    ranks->log_total = top + (float)log(logits_weight(logits, s->size, top, 1));
    ranks->count = MIN(count, most);
    for (size_t i = 0; i < ranks->count; i++)
        ranks->best[i] =
            (sluice_token_value){s->candidates[i].token, s->candidates[i].logit - ranks->log_total};
    qsort(ranks->best, ranks->count, sizeof *ranks->best, by_falling_value);
    return true;
}
