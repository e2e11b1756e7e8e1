/* Least-squares search for the scale and offset with which a group of weights rounds best to small integers:
 *     weight ~ scale * code + offset
 * Several groups are searched side by side, one in each lane, so that the loops compile to vector code. */
#ifndef SLUICE_CONVERT_FIT_H
#define SLUICE_CONVERT_FIT_H

#include <stddef.h>
#include <stdint.h>

enum { FIT_LANES = 8, FIT_LONGEST = 32 };

typedef struct {
    float weights[FIT_LONGEST][FIT_LANES];
    int length;
    float lowest, highest; /* codes */
} fit_groups;

typedef struct {
    float scale[FIT_LANES], offset[FIT_LANES];
} fit_lines;

/* Takes `count` consecutive groups of `length` weights. Further lanes hold zeros. */
void fit_load(fit_groups *groups, const float *weights, int count, int length, int lowest, int highest);
/* Without offsets, for codes around zero. Scales may be negative. */
fit_lines fit_scales(const fit_groups *groups);
/* For codes from zero up. Scales are not negative and offsets not positive. */
fit_lines fit_scales_and_offsets(const fit_groups *groups);
/* The squared error of each group. */
void fit_errors(const fit_groups *groups, const fit_lines *lines, float errors[FIT_LANES]);
/* The nearest codes, counted from the lowest, of all lanes in the order that fit_load took them. */
void fit_codes(const fit_groups *groups, const fit_lines *lines, uint8_t *codes);

/* Rounds to the nearest integer, ties to even, in a form that compilers vectorise. For |value| < 2^22. */
static inline float fit_round(float value) {
    return value + 0x1.8p23f - 0x1.8p23f;
}

/* 0 for a scale too small to matter or to invert. */
static inline float fit_inverse(float scale) {
    return scale > 1e-20f || scale < -1e-20f ? 1 / scale : 0;
}

#endif
