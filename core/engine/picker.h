/* Turns one request's logits into tokens: biases, its grammar, its sampler, and log-probabilities. */
#ifndef SLUICE_ENGINE_PICKER_H
#define SLUICE_ENGINE_PICKER_H

#include "base/buffer.h"
#include "engine/sampler.h"

/* What all of a service's pickers share. It never changes once made. */
typedef struct {
    const sluice_vocab *vocab;
    int32_t size; /* tokens that may be picked: rows that only pad the output matrix have no text */
    token_trie *trie;
    buffer end_bans; /* of sluice_token_value, one for each token that ends generation */
} lexicon;

/* Call lexicon_free even after a failure. */
bool lexicon_init(lexicon *words, const sluice_model *model, const sluice_vocab *vocab, sluice_error *err);
void lexicon_free(lexicon *words);

typedef struct {
    int32_t size;
    sluice_sampling settings;
    int32_t logprobs;
    buffer biases; /* of sluice_token_value */
    matcher *grammar;
    /* As large as the vocabulary, so a request has them only once it runs. */
    sluice_sampler *sampler;
    float *biased;
} picker;

typedef struct {
    int32_t token; /* NO_TOKEN if biases and grammar leave none */
    float logprob;
    ranking ranks;
} pick;

/* Checks the request's part in this. Call picker_free even after a failure. */
bool picker_init(picker *p, const lexicon *words, const sluice_request *request, sluice_error *err);
void picker_free(picker *p);
bool picker_next(picker *p, const float *logits, const int32_t *history, size_t count, pick *picked,
                 sluice_error *err);

#endif
