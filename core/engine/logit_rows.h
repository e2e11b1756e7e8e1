/* Passes over a whole row of logits, four at a time. */
#ifndef SLUICE_ENGINE_LOGIT_ROWS_H
#define SLUICE_ENGINE_LOGIT_ROWS_H

#include <stddef.h>

/* The first index from `from` on whose logit is above the bar or is NaN, or else `count`. */
size_t logits_next_above(const float *logits, size_t from, size_t count, float bar);
/* The sum of exp((logit - top) / temperature), where no logit is above `top` or NaN. */
double logits_weight(const float *logits, size_t count, float top, float temperature);

#endif
