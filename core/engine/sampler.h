/* The sampler's calls for a service: settings for each request, grammars and log-probabilities. */
#ifndef SLUICE_ENGINE_SAMPLER_H
#define SLUICE_ENGINE_SAMPLER_H

#include "sluice_service.h"
#include "text/grammar/matcher.h"

enum { NO_TOKEN = -1 };

sluice_sampler *sampler_new(const sluice_sampling *settings, int32_t logits, sluice_error *err);
/* As sluice_sample, but gives NO_TOKEN if none is possible. With a grammar, which it does not advance, the
 * distribution is that of masking the logits first. */
bool sampler_pick(sluice_sampler *s, const float *logits, const int32_t *history, size_t history_count,
                  matcher *grammar, int32_t *token, sluice_error *err);
/* As sluice_sample would pick after `ahead` more draws, which leaves the random stream where it is. */
bool sampler_foresee(sluice_sampler *s, const float *logits, const int32_t *history, size_t history_count,
                     int32_t ahead, int32_t *token, sluice_error *err);

typedef struct {
    float log_total; /* a logit less this is a log-probability */
    size_t count;
    sluice_token_value best[SLUICE_MOST_LOGPROBS]; /* log-probabilities, the likeliest first */
} ranking;

bool sampler_rank(sluice_sampler *s, const float *logits, size_t most, ranking *ranks, sluice_error *err);

#endif
