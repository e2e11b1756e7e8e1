#include "engine/picker.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Far beyond any logit, and yet no sum of such biases, penalised, overflows. */
#define LARGEST_BIAS 1e9f

bool lexicon_init(lexicon *words, const sluice_model *model, const sluice_vocab *vocab, sluice_error *err) {
    *words = (lexicon){.vocab = vocab,
                       .size = MIN(sluice_model_describe(model)->logits, sluice_vocab_size(vocab)),
                       .trie = token_trie_new(vocab, err)};
    bool ok = words->trie;
    for (int32_t token = 0; ok && token < words->size; token++) {
        sluice_token_value ban = {token, -INFINITY};
        if (sluice_token_ends_generation(vocab, token))
            ok = buffer_append(&words->end_bans, &ban, sizeof ban, err);
    }
    return ok;
}

void lexicon_free(lexicon *words) {
    token_trie_free(words->trie);
    buffer_free(&words->end_bans);
}

static bool check_range(const char *name, double value, double least, double most, sluice_error *err) {
    return (value >= least && value <= most) ||
           FAIL(err, "%s must be from %g to %g, not %g", name, least, most, value);
}

static bool check_sampling(const sluice_sampling *s, sluice_error *err) {
    return check_range("the temperature", s->temperature, -1000, 1000, err) &&
           check_range("top_p", s->top_p, 0, 1, err) && check_range("min_p", s->min_p, 0, 1, err) &&
           check_range("repeat_penalty", s->repeat_penalty, 0.001, 1000, err) &&
           check_range("presence_penalty", s->presence_penalty, -1000, 1000, err) &&
           check_range("frequency_penalty", s->frequency_penalty, -1000, 1000, err);
}

static bool add_bias(picker *p, sluice_token_value bias, sluice_error *err) {
    if (bias.token < 0 || bias.token >= p->size)
        return FAIL(err, "there is a bias for token %d, but the model has only %d tokens", bias.token,
                    p->size);
    if (isnan(bias.value))
        return FAIL(err, "the bias of token %d is not a number", bias.token);
    bias.value = bias.value < -LARGEST_BIAS ? -INFINITY : MIN(bias.value, LARGEST_BIAS);
    return buffer_append(&p->biases, &bias, sizeof bias, err);
}

bool picker_init(picker *p, const lexicon *words, const sluice_request *request, sluice_error *err) {
    *p = (picker){.size = words->size, .settings = request->sampling, .logprobs = request->logprobs};
    bool ok = check_sampling(&p->settings, err) &&
              check_range("logprobs", request->logprobs, -1, SLUICE_MOST_LOGPROBS, err);
    for (size_t i = 0; ok && i < request->bias_count; i++)
        ok = add_bias(p, request->biases[i], err);
    if (ok && request->ignore_end && words->end_bans.size)
        ok = buffer_append(&p->biases, words->end_bans.data, words->end_bans.size, err);
    if (ok && request->grammar) {
        p->grammar = matcher_new(request->grammar, words->trie, err);
        ok = p->grammar;
    }
    return ok;
}

void picker_free(picker *p) {
    buffer_free(&p->biases);
    matcher_free(p->grammar);
    sluice_sampler_free(p->sampler);
    free(p->biased);
    *p = (picker){0};
}

static bool prepare(picker *p, sluice_error *err) {
    p->sampler = sampler_new(&p->settings, p->size, err);
    p->biased = allocate(p->biases.size ? (size_t)p->size : 0, sizeof *p->biased, err);
    return p->sampler && p->biased;
}

static const float *with_biases(picker *p, const float *logits) {
    if (!p->biases.size)
        return logits;
    const sluice_token_value *biases = (const sluice_token_value *)p->biases.data;
    memcpy(p->biased, logits, (size_t)p->size * sizeof *logits);
    for (size_t i = 0; i < p->biases.size / sizeof *biases; i++)
        p->biased[biases[i].token] += biases[i].value;
    return p->biased;
}

bool picker_next(picker *p, const float *logits, const int32_t *history, size_t count, pick *picked,
                 sluice_error *err) {
    picked->logprob = 0;
    picked->ranks.count = 0;
    if ((!p->sampler && !prepare(p, err)) ||
        !sampler_pick(p->sampler, with_biases(p, logits), history, count, p->grammar, &picked->token, err))
        return false;
    if (picked->token == NO_TOKEN)
        return true;
    if (p->logprobs >= 0) {
        if (!sampler_rank(p->sampler, logits, (size_t)p->logprobs, &picked->ranks, err))
            return false;
        picked->logprob = logits[picked->token] - picked->ranks.log_total;
    }
    return !p->grammar || matcher_accept(p->grammar, picked->token, err);
}
