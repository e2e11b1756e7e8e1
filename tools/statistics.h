/* The mean and spread of a series, updated one value at a time (Welford's method). A zeroed one is empty. */
#ifndef SLUICE_TOOLS_STATISTICS_H
#define SLUICE_TOOLS_STATISTICS_H

#include <math.h>

typedef struct {
    double count, mean, squares;
} series;

static inline void series_add(series *s, double value) {
    double offset = value - s->mean;
    s->count++;
    s->mean += offset / s->count;
    s->squares += offset * (value - s->mean);
}

static inline double series_deviation(const series *s) {
    return s->count > 1 ? sqrt(s->squares / (s->count - 1)) : 0;
}

/* The standard error of the mean. */
static inline double series_error(const series *s) {
    return series_deviation(s) / sqrt(s->count);
}

#endif
