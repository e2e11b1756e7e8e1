/* A service: one engine, run by a thread of its own for many requests at once. It batches their steps, reads
 * long prompts in the background, and reuses every prefix that it has seen. Any thread may call any of this;
 * one job is used by one thread at a time. */
#ifndef SLUICE_SERVICE_H
#define SLUICE_SERVICE_H

#include "sluice_reply.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sluice_service sluice_service;
typedef struct sluice_job sluice_job;

typedef struct {
    float temperature; /* 0 or less: always the likeliest token */
    int32_t top_k;     /* 0 or less: off */
    float top_p, min_p;
    float repeat_penalty, presence_penalty, frequency_penalty;
    int32_t repeat_last_n; /* -1: the whole history */
    int64_t seed;          /* -1: a random one */
} sluice_sampling;

typedef struct {
    int32_t token;
    float value;
} sluice_token_value;

enum { SLUICE_MOST_LOGPROBS = 100 };

/* Nothing here need outlast the call that submits it: a job has copies, and its own reference to the
 * grammar. */
typedef struct {
    const int32_t *tokens; /* at least 1, and fewer than the context */
    size_t count;
    const uint32_t *message_starts; /* optional: the token at which each message begins, in rising order */
    size_t message_count;
    int32_t most_tokens; /* of the reply; -1: until the context is full; 0 only reads the prompt */
    sluice_sampling sampling;
    const sluice_token_value *biases; /* added to the logits; -INFINITY bans a token */
    size_t bias_count;
    const sluice_grammar *grammar; /* optional */
    int32_t logprobs;              /* -1: none; otherwise the chosen token's, and this many of the best */
    bool ignore_end;               /* never picks a token that ends generation */
    bool no_reuse;                 /* computes the whole prompt */
} sluice_request;

typedef enum {
    SLUICE_EVENT_NOTHING, /* the wait timed out */
    SLUICE_EVENT_TOKEN,
    /* Each of these is the last, and is given again if asked. */
    SLUICE_EVENT_ENDED,  /* the model wrote `token`, which ends generation */
    SLUICE_EVENT_LENGTH, /* most_tokens, or the end of the context */
    SLUICE_EVENT_FAILED  /* a device failed, or the service is stopping */
} sluice_event_kind;

typedef struct {
    sluice_event_kind kind;
    int32_t token;
    /* Of the model's own distribution, before biases, grammar and samplers. */
    float logprob;
    sluice_token_value best[SLUICE_MOST_LOGPROBS];
    int32_t best_count;
    /* The job so far; in every event. */
    int32_t prompt_reused, prompt_computed;
    double prompt_done; /* from 0 to 1 */
    double prompt_seconds, reply_seconds;
} sluice_event;

/* The model and the vocabulary must outlive it. */
SLUICE_API sluice_service *sluice_service_new(const sluice_model *model, const sluice_vocab *vocab,
                                              const sluice_config *config, sluice_error *err);
/* Fails every job, present and future, and saves what it can to the store within about 3 seconds. */
SLUICE_API void sluice_service_stop(sluice_service *service);
/* Stops it first. Every job must have been closed. */
SLUICE_API void sluice_service_free(sluice_service *service);
SLUICE_API const sluice_engine_info *sluice_service_describe(const sluice_service *service);
/* The configured sampling settings, for a request to start from. */
SLUICE_API sluice_sampling sluice_service_sampling(const sluice_service *service);

typedef struct {
    int32_t queued, running;
    int32_t tokens_held;
    double stalled_seconds; /* since the last progress, while there is work; otherwise 0 */
    /* Since the start. */
    uint64_t requests, prompt_computed, prompt_reused, generated;
    double prompt_seconds, reply_seconds;
} sluice_service_status;

/* Never waits for the engine. */
SLUICE_API sluice_service_status sluice_service_look(sluice_service *service);

/* How the tokens' picks of experts in host memory have been served since the start, where a GPU shares them.
 */
typedef struct {
    uint64_t resident, streamed, on_cpu;
} sluice_expert_picks;

/* Neither waits for the engine. The report is sluice_plan_report's for the plan in use, without `predicted`.
 */
SLUICE_API sluice_expert_picks sluice_service_picks(sluice_service *service);
SLUICE_API char *sluice_service_plan_report(const sluice_service *service, sluice_error *err);

/* Queues the request, however busy the service is. Fails only for a wrong request or lack of memory. */
SLUICE_API sluice_job *sluice_service_submit(sluice_service *service, const sluice_request *request,
                                             sluice_error *err);
/* Waits up to `seconds` for the next event. For SLUICE_EVENT_FAILED, `err` says why. */
SLUICE_API void sluice_job_next(sluice_job *job, double seconds, sluice_event *event, sluice_error *err);
/* The tokens that were drafted for the job so far, and how many of them were right. */
SLUICE_API sluice_draft_counts sluice_job_drafts(sluice_job *job);
/* Cancels the job if it has not ended, without waiting for the engine. What it computed stays reusable. */
SLUICE_API void sluice_job_close(sluice_job *job);

#ifdef __cplusplus
}
#endif
#endif
