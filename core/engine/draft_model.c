#include "engine/draft_model.h"

#include "engine/engine.h"
#include "engine/sampler.h"
#include "text/vocab.h"

#include <math.h>
#include <stdlib.h>

enum {
    USUAL_CONTEXT = 32768,
    NEAR = 64,
    /* A piece ends so far before the text does, where a chat's next turn is likely to agree with it still. */
    LAST_TOKENS = 32,
    TOKENS_PER_DIFFERENCE = 100, /* relatives differ in a few added tokens */
};

static bool spell_alike(const sluice_vocab *a, const sluice_vocab *b, int32_t token) {
    size_t a_length, b_length;
    const char *a_text = sluice_token_text(a, token, &a_length),
               *b_text = sluice_token_text(b, token, &b_length);
    return a_length == b_length && !memcmp(a_text, b_text, a_length);
}

static bool check_vocabulary(const sluice_vocab *wanted, const char *path, sluice_error *err) {
    sluice_vocab *own = vocab_open(path, err);
    if (!own)
        return false;
    int32_t size = sluice_vocab_size(wanted), different = size;
    for (int32_t token = 0; token < MIN(size, sluice_vocab_size(own)); token++)
        different -= spell_alike(wanted, own, token);
    sluice_vocab_close(own);
    return different <= size / TOKENS_PER_DIFFERENCE ||
           FAIL(err, "%s differs from the model in %d of %d tokens; choose one of the model's own family",
                path, different, size);
}

static bool open_engine(draft_model *m, const sluice_model *larger, sluice_config *own, sluice_error *err) {
    int64_t wanted = own->context ? own->context : MIN(larger->info.trained_context, USUAL_CONTEXT);
    own->context = (int32_t)MIN(wanted, (int64_t)m->model->info.trained_context * own->parallel);
    own->chunk = SHORT_CHUNK;
    m->engine = engine_new(m->model, own, &m->costs, err);
    m->context = own->context;
    m->width = MAX(larger->info.logits, m->model->info.logits);
    m->logits =
        m->engine ? allocate((size_t)MIN(own->parallel, SHORT_OUTPUTS) * m->width, sizeof(float), err) : NULL;
    m->texts = m->logits ? allocate((size_t)own->parallel, sizeof *m->texts, err) : NULL;
    bool ok = m->texts;
    while (ok && m->sequences < own->parallel)
        ok = transcript_init(&m->texts[m->sequences++], m->context, err);
    return ok;
}

/* The rules and the devices' sections speak of the larger model. */
bool draft_model_init(draft_model *m, const sluice_model *larger, const sluice_vocab *vocab,
                      const sluice_config *config, sluice_error *err) {
    sluice_config own = *config;
    own.model = config->draft_model;
    own.devices = config->draft_devices ? config->draft_devices : config->devices;
    own.rule_count = own.device_settings_count = 0;
    *m = (draft_model){.model = sluice_model_open(&own, err)};
    return (m->model && check_vocabulary(vocab, m->model->info.path, err) &&
            open_engine(m, larger, &own, err)) ||
           FAIL_WITHIN(err, "the draft model");
}

void draft_model_free(draft_model *m) {
    for (int32_t i = 0; i < m->sequences; i++)
        transcript_free(&m->texts[i]);
    free(m->texts);
    free(m->logits);
    sluice_engine_free(m->engine);
    sluice_model_close(m->model);
    *m = (draft_model){0};
}

static void cut(draft_model *m, int32_t sequence, int32_t length) {
    transcript_cut(&m->texts[sequence], sluice_engine_truncate(m->engine, sequence, length));
}

static bool is_among(int32_t sequence, draft *const *drafts, int32_t count) {
    while (count && drafts[count - 1]->subject.sequence != sequence)
        count--;
    return count;
}

static bool make_room(draft_model *m, draft *const *drafts, int32_t count) {
    int64_t room = m->context;
    for (int32_t i = 0; i < count; i++) {
        const draft_subject *subject = &drafts[i]->subject;
        room -= MAX(m->texts[subject->sequence].count, subject->count + subject->most);
    }
    for (int32_t i = 0; room >= 0 && i < m->sequences; i++) {
        if (is_among(i, drafts, count))
            continue;
        if (m->texts[i].count > room)
            cut(m, i, (int32_t)room);
        room -= m->texts[i].count;
    }
    return room >= 0;
}

int32_t draft_model_align(draft_model *m, const draft_subject *subject, draft *const *drafts, int32_t count) {
    const transcript *held = &m->texts[subject->sequence];
    cut(m, subject->sequence,
        transcript_shared(held, &(transcript){.tokens = subject->text, .count = subject->count - 1}));
    bool fits =
        subject->count + subject->most <= m->model->info.trained_context && make_room(m, drafts, count);
    return fits ? subject->count - held->count : -1;
}

bool draft_model_is_near(int32_t unread) {
    return unread <= NEAR;
}

/* Reads up to `end`. A token that only the larger model has is read as another. */
static sluice_input input_until(draft_model *m, const draft_subject *subject, int32_t end, int32_t *tokens) {
    transcript *held = &m->texts[subject->sequence];
    int32_t count = end - held->count;
    for (int32_t i = 0; i < count; i++)
        tokens[i] = MIN(subject->text[held->count + i], m->model->info.logits - 1);
    transcript_append(held, subject->text + held->count, count);
    return (sluice_input){.sequence = subject->sequence, .tokens = tokens, .count = (size_t)count};
}

bool draft_model_read_piece(draft_model *m, const draft_subject *subject, sluice_error *err) {
    int32_t tokens[SHORT_CHUNK];
    int32_t end = MIN(m->texts[subject->sequence].count + SHORT_CHUNK, subject->count - LAST_TOKENS);
    sluice_input input = input_until(m, subject, end, tokens);
    if (!sluice_engine_eval(m->engine, &input, 1, err))
        return false;
    sluice_engine_snapshot(m->engine, subject->sequence);
    return true;
}

/* It draws with the luck that the reply's own sampler will have, so the two agree even at a high temperature.
 */
static bool add_guess(const draft_model *m, draft *d, float *logits, sluice_error *err) {
    const draft_subject *subject = &d->subject;
    int32_t token;
    ranking ranks;
    for (int32_t i = m->model->info.logits; i < m->width; i++)
        logits[i] = -INFINITY;
    if (!sampler_foresee(subject->sampler, logits, subject->text, (size_t)subject->count + d->offered,
                         d->offered, &token, err) ||
        !sampler_rank(subject->sampler, logits, 0, &ranks, err))
        return false;
    draft_offer_model(d, token, expf(logits[token] - ranks.log_total));
    return true;
}

bool draft_model_guess(draft_model *m, draft *const *drafts, int32_t count, sluice_error *err) {
    int32_t tokens[SHORT_OUTPUTS][NEAR];
    sluice_input inputs[SHORT_OUTPUTS] = {0};
    for (int32_t i = 0; i < count; i++) {
        const draft *d = drafts[i];
        if (d->offered == 1) /* guesses are about to enter the state */
            sequences_mark(engine_sequences(m->engine), d->subject.sequence);
        inputs[i] = input_until(m, &d->subject, d->subject.count + d->offered, tokens[i]);
        inputs[i].outputs = 1;
        inputs[i].logits = m->logits + (size_t)i * m->width;
    }
    bool ok = sluice_engine_eval(m->engine, inputs, (size_t)count, err);
    for (int32_t i = 0; ok && i < count; i++)
        ok = add_guess(m, drafts[i], inputs[i].logits, err);
    return ok;
}
