#include "engine/speculator.h"

#include "base/log.h"
#include "engine/engine.h"

#include <stdlib.h>

/* The draft model is asked again after so many tokens, should the text have become easier. */
enum { MODEL_RETRY_TOKENS = 16 };
/* One that would not pay at this chance never reads a text. */
#define BEST_MODEL_CHANCE 0.9

/* What a plan takes in the memory of the named device, or with NULL in the host's. */
static uint64_t memory_taken(const plan *p, const char *name) {
    site *s = name ? plan_find_site(p, name) : p->cpu;
    memory_use use = s ? plan_memory(p, site_home(s)) : (memory_use){0};
    return use.weights + use.state + use.cache + use.work;
}

/* The draft model is placed first, and the larger one gets the memory that it leaves. */
static bool open_beside_model(speculator *s, const sluice_model *model, const sluice_config *config,
                              sluice_error *err) {
    const plan *placed = engine_plan(s->model.engine);
    sluice_config rest = *config;
    rest.device_settings = allocate(config->device_settings_count, sizeof *rest.device_settings, err);
    if (!rest.device_settings)
        return false;
    rest.host_taken = memory_taken(placed, NULL);
    for (size_t i = 0; i < config->device_settings_count; i++) {
        device_settings *limit = &rest.device_settings[i];
        *limit = config->device_settings[i];
        if (limit->memory)
            limit->memory -= MIN(memory_taken(placed, limit->name), limit->memory - 1);
    }
    s->engine = engine_new(model, &rest, &s->costs, err);
    free(rest.device_settings);
    return s->engine;
}

bool speculator_init(speculator *s, const sluice_model *model, const sluice_vocab *vocab,
                     const sluice_config *config, sluice_error *err) {
    *s = (speculator){.vocab = vocab,
                      .most = MIN(config->most_drafted, MOST_DRAFTED),
                      .pickable = MIN(model->info.logits, sluice_vocab_size(vocab)),
                      .looks_up = config->draft_kinds & DRAFT_NGRAMS};
    if (s->most && config->draft_model && config->draft_kinds & DRAFT_MODEL)
        return draft_model_init(&s->model, model, vocab, config, err) &&
               open_beside_model(s, model, config, err);
    s->engine = engine_new(model, config, s->most && s->looks_up ? &s->costs : NULL, err);
    return s->engine;
}

void speculator_free(speculator *s) {
    sluice_engine_free(s->engine);
    draft_model_free(&s->model);
}

/* The text ends before a token that ends generation, so such a one is of no use in a draft. */
static bool may_draft(const speculator *s, int32_t token) {
    return token < s->pickable && !sluice_token_ends_generation(s->vocab, token);
}

static void look_up(const speculator *s, draft *d) {
    while (s->looks_up && d->lookup.strength && d->offered < d->subject.most &&
           may_draft(s, draft_text_guess(d)))
        draft_offer_text(d);
}

/* The drafts of a step, and those among them that the draft model is working on. */
typedef struct {
    draft *const *all;
    int32_t count;
    double plain; /* the seconds of their step without drafts */
    draft *asking[SHORT_OUTPUTS];
    int32_t asking_count;
} model_round;

/* These two are in plain steps. */
static double reading_price(const speculator *s, const model_round *r, const draft *d, int32_t tokens) {
    const step_costs *c = &s->model.costs;
    double seconds = tokens <= c->rows ? c->passes[tokens] : c->passes[c->rows] * tokens / c->rows;
    return (seconds + step_costs_attention(c, tokens, d->subject.count)) / r->plain;
}

static double guess_price(const speculator *s, const model_round *r, const draft *d) {
    double verifying = step_costs_added(&s->costs, r->count, 1, d->subject.count) / r->plain;
    return reading_price(s, r, d, 1) + r->count * verifying;
}

/* Whether one more guess would raise the yield by a greater factor than the time. */
static bool is_worth_a_guess(const speculator *s, const model_round *r, const draft *d) {
    double price = guess_price(s, r, d), spent = d->offered * price;
    double chance = (d->offered ? d->guesses[d->offered - 1].chance : 1) * draft_model_chance(d);
    return d->offered < d->subject.most && chance / draft_expected(d, d->offered) > price / (1 + spent) &&
           spent + price <= d->credit[FROM_MODEL];
}

/* The lookup costs nothing, so it drafts whenever it is about as good. */
static bool wants_model(const speculator *s, const model_round *r, const draft *d) {
    double price = guess_price(s, r, d);
    if (!d->subject.most || price >= BEST_MODEL_CHANCE ||
        (s->looks_up && draft_text_chance(d) >= draft_model_chance(d)))
        return false;
    return is_worth_a_guess(s, r, d) ||
           (d->subject.count >= d->model_asked + MODEL_RETRY_TOKENS && price <= d->credit[FROM_MODEL]);
}

/* Reading the prompt is the price of having a draft model. Catching up later is paid from its credit, and the
 * lookup's gains count too, as they are why it fell behind. */
static bool pay_for_reading(draft *d, double price) {
    if (!d->model_asked)
        return true;
    double borrowed = MAX(0, MIN(price - d->credit[FROM_MODEL] / 2, d->credit[FROM_TEXT] / 2));
    if (price > d->credit[FROM_MODEL] + borrowed)
        return false;
    d->credit[FROM_TEXT] -= borrowed;
    d->credit[FROM_MODEL] -= price - borrowed;
    return true;
}

/* A model that is far behind reads one piece in a step, so that no reply stalls. */
static bool gather(speculator *s, model_round *r, sluice_error *err) {
    bool has_read = false;
    for (int32_t i = 0; i < r->count; i++) {
        draft *d = r->all[i];
        int32_t unread =
            wants_model(s, r, d) ? draft_model_align(&s->model, &d->subject, r->all, r->count) : -1;
        bool is_near = draft_model_is_near(unread);
        if (unread < 0 || (!is_near && has_read) ||
            !pay_for_reading(d, reading_price(s, r, d, MIN(unread, SHORT_CHUNK))))
            continue;
        if (is_near)
            r->asking[r->asking_count++] = d;
        else if (!draft_model_read_piece(&s->model, &d->subject, err))
            return false;
        has_read |= !is_near;
    }
    return true;
}

static bool ask_model(speculator *s, draft *const *drafts, int32_t count, sluice_error *err) {
    model_round r = {drafts, count, .plain = drafts_plain_step(drafts, count, &s->costs)};
    bool ok = gather(s, &r, err);
    for (int32_t rows = count; ok && r.asking_count && rows < s->costs.rows;) {
        int32_t asked = r.asking_count;
        ok = draft_model_guess(&s->model, r.asking, asked, err);
        rows += asked;
        r.asking_count = 0;
        for (int32_t i = 0; ok && i < asked; i++) {
            draft *d = r.asking[i];
            if (!may_draft(s, d->guesses[d->offered - 1].token)) {
                d->offered--;
            } else if (is_worth_a_guess(s, &r, d)) {
                d->credit[FROM_MODEL] -= reading_price(s, &r, d, 1) / asked;
                r.asking[r.asking_count++] = d;
            }
        }
    }
    return ok;
}

void speculator_propose(speculator *s, draft *const *drafts, int32_t count, int32_t room) {
    sluice_error err;
    room = MIN(room, s->costs.rows - count);
    if (room <= 0 || !count)
        return;
    for (int32_t i = 0; i < count; i++)
        drafts[i]->subject.most = MIN(drafts[i]->subject.most, MIN(s->most, room));
    if (s->model.costs.rows && !ask_model(s, drafts, count, &err)) {
        log_line(SLUICE_LOG_WARNING, "going on without the draft model: %s", err.message);
        draft_model_free(&s->model);
    }
    for (int32_t i = 0; i < count; i++)
        if (!drafts[i]->offered)
            look_up(s, drafts[i]);
    drafts_choose(drafts, count, room, &s->costs);
    for (int32_t i = 0; i < count; i++) {
        drafts[i]->counts.drafted += drafts[i]->length;
        if (drafts[i]->length)
            sequences_mark(engine_sequences(s->engine), drafts[i]->subject.sequence);
    }
}

int32_t speculator_settle(speculator *s, draft *d) {
    int32_t sequence = d->subject.sequence, good = d->subject.count + d->accepted;
    int32_t rereads = good - sluice_engine_truncate(s->engine, sequence, good);
    draft_end(d, rereads);
    return rereads;
}
