/* Choosing a few cheap cases of a suite, for slow devices and for checks that must be short. */
#ifndef SLUICE_CHECK_SAMPLE_H
#define SLUICE_CHECK_SAMPLE_H

#include "check/trial.h"

enum { SAMPLE_MOST_CASES = 18 };

typedef struct {
    size_t count, cases[SAMPLE_MOST_CASES];
} sample;

/* Cases of one token, of a few and of many: one of each for a format of weights, and otherwise several. */
sample sample_choose(const suite *s, const format_info *format);

#endif
