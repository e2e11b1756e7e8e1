/* Which of a layer's experts to send to the GPU, and which to compute on the CPU where they lie: a pure
 * function of token counts and rates. */
#ifndef SLUICE_EXPERTS_POLICY_H
#define SLUICE_EXPERTS_POLICY_H

#include "base/common.h"

typedef struct {
    uint32_t expert;
    float tokens;
} expert_load;

/* An expert takes as long as reading it or multiplying its tokens, whichever is slower. */
typedef struct {
    double reading, per_token;
} expert_speed;

static inline double expert_seconds(expert_speed speed, double tokens) {
    return tokens > 0 ? MAX(speed.reading, speed.per_token * tokens) : 0;
}

/* All in seconds. Times count from when the routing is known. */
typedef struct {
    expert_speed gpu, cpu;
    double upload;        /* of one expert */
    double staging;       /* what that takes from the CPU */
    double wave;          /* the fixed cost of using uploaded experts */
    double fetch;         /* of the input, for the CPU */
    double send;          /* of the CPU's sum */
    double link_free;     /* when uploads can begin, perhaps before the routing is known */
    double gpu_free;      /* when the experts that are on the GPU already are done */
    double cpu_free;      /* when the CPU has the input */
    double forced;        /* the share of the experts to send; negative to choose */
    double worth_caching; /* in tokens: a busier expert is sent whenever that costs no time, to improve the
                             cache */
} split_costs;

typedef struct {
    uint32_t streamed; /* so many of the busiest */
    double link_done, gpu_done, cpu_done, all_done;
} split_choice;

/* How long the GPU works on with nothing to upload, after the host is free to queue more. */
static inline double policy_link_idle(split_choice c) {
    return MAX(0, c.gpu_done - MAX(c.link_done, c.cpu_done));
}

void policy_sort(expert_load *loads, uint32_t count);
/* `missing` are the experts that have tokens and are not on the GPU, sorted. */
split_choice policy_choose(const split_costs *costs, const expert_load *missing, uint32_t count);

typedef struct {
    uint32_t uploads; /* so many of the likeliest */
    bool needs_cpu;
} split_forecast;

/* What to do in the `idle` seconds before the routing is known, given the expected loads. */
split_forecast policy_forecast(split_costs costs, const expert_load *expected, uint32_t count, double idle);

#endif
