/* How long a step should take for each number of tokens, from the plan and the cached rates. Nothing here
 * depends on a live timing, so a run drafts the same whenever it is repeated. */
#ifndef SLUICE_ENGINE_STEP_COSTS_H
#define SLUICE_ENGINE_STEP_COSTS_H

#include "placement/plan.h"

/* The attention of the layers with one kind of cache, in seconds for each position that is seen. */
typedef struct {
    double reading, arithmetic;
} attention_costs;

/* In seconds. */
typedef struct {
    int32_t rows;                     /* the most tokens with logits that a step may have; 0 if unknown */
    double passes[SHORT_OUTPUTS + 1]; /* for so many of those, but for attention over earlier ones */
    attention_costs attention[CACHE_KINDS];
    int32_t window;
    double snapshot; /* of one sequence's recurrent state; 0 if it has none */
} step_costs;

/* Measures the plan's devices unless their rates are cached. If that fails, it warns and leaves no rows. */
void step_costs_init(step_costs *c, plan *p);
/* For so many tokens of one sequence, which come after `depth` others. */
double step_costs_attention(const step_costs *c, int32_t tokens, int32_t depth);
/* What one more token adds to a pass of `rows`, if it joins those. */
double step_costs_added(const step_costs *c, int32_t rows, int32_t tokens, int32_t depth);

#endif
