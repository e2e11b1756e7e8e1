/* A decoder: the speculator for a caller that has one text and a loop of its own. */
#include "engine/sampler.h"
#include "engine/speculator.h"

#include <stdlib.h>

struct sluice_decoder {
    speculator speculator;
    draft draft;
    size_t width; /* of a row of logits */
    float *logits;
};

sluice_decoder *sluice_decoder_new(const sluice_model *model, const sluice_vocab *vocab,
                                   const sluice_config *config, sluice_error *err) {
    sluice_decoder *d = allocate(1, sizeof *d, err);
    if (d && speculator_init(&d->speculator, model, vocab, config, err)) {
        d->width = (size_t)model->info.logits;
        d->logits = allocate((size_t)MAX(d->speculator.costs.rows, 1) * d->width, sizeof *d->logits, err);
    }
    if (d && !d->logits) {
        sluice_decoder_free(d);
        d = NULL;
    }
    return d;
}

void sluice_decoder_free(sluice_decoder *decoder) {
    if (!decoder)
        return;
    speculator_free(&decoder->speculator);
    free(decoder->logits);
    free(decoder);
}

sluice_engine *sluice_decoder_engine(sluice_decoder *decoder) {
    return decoder->speculator.engine;
}

void sluice_decoder_begin(sluice_decoder *decoder) {
    decoder->draft = (draft){0};
}

sluice_draft_counts sluice_decoder_drafts(const sluice_decoder *decoder) {
    return decoder->draft.counts;
}

/* The first step of a reply reads its prompt, and drafts nothing. */
static void propose(sluice_decoder *decoder, draft_subject subject, int32_t unread) {
    sluice_engine *engine = decoder->speculator.engine;
    const sluice_engine_info *info = sluice_engine_describe(engine);
    draft *d = &decoder->draft;
    int32_t room = d->subject.count && unread == 1 ? info->context - unread : 0;
    for (int32_t i = 0; i < info->sequences; i++)
        room -= sluice_engine_length(engine, i);
    draft_begin(d, subject);
    speculator_propose(&decoder->speculator, &d, 1, room);
}

static bool pick_tokens(sluice_decoder *decoder, size_t *count, sluice_error *err) {
    draft *d = &decoder->draft;
    int32_t *text = d->subject.text;
    const float *logits = decoder->logits;
    do {
        if (!sluice_sample(d->subject.sampler, logits, text, *count, &text[*count], err))
            return false;
        logits += decoder->width;
    } while (draft_accepts(d, text[(*count)++]));
    return true;
}

bool sluice_decoder_step(sluice_decoder *decoder, sluice_sampler *sampler, int32_t *text, size_t *count,
                         size_t most, sluice_error *err) {
    sluice_engine *engine = decoder->speculator.engine;
    draft *d = &decoder->draft;
    size_t held = (size_t)sluice_engine_length(engine, 0);
    if (*count <= held || *count >= most || *count > INT32_MAX)
        return FAIL(err, "a step needs a token that the engine has yet to read, and room for another");
    if (*count < (size_t)d->subject.count)
        sluice_decoder_begin(decoder);
    propose(decoder,
            (draft_subject){0, text, (int32_t)*count, (int32_t)MIN(most - *count - 1, MOST_DRAFTED), sampler},
            (int32_t)(*count - held));
    sluice_input input = {.tokens = text + held,
                          .count = *count - held + (size_t)d->length,
                          .outputs = 1 + (size_t)d->length,
                          .logits = decoder->logits};
    bool ok = sluice_engine_eval(engine, &input, 1, err) && pick_tokens(decoder, count, err);
    if (d->length)
        speculator_settle(&decoder->speculator, d);
    return ok;
}
