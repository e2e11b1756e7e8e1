/* Rounding error is jagged in the scale, so the search starts from several guesses. Each guess fixes the
 * codes, and the line that fits those codes best follows from three sums. */
#include "convert/fit.h"

#include "base/common.h"

#include <math.h>

#define EACH_LANE for (int lane = 0; lane < FIT_LANES; lane++)

typedef struct {
    float code[FIT_LANES], square[FIT_LANES], product[FIT_LANES]; /* sums of c, c * c and c * weight */
} code_sums;

typedef struct {
    float sum[FIT_LANES], least[FIT_LANES], most[FIT_LANES]; /* the extremes include zero */
} weight_summary;

typedef struct {
    fit_lines lines;
    float gain[FIT_LANES]; /* how much of the squared weights the line explains */
} best_lines;

void fit_load(fit_groups *groups, const float *weights, int count, int length, int lowest, int highest) {
    groups->length = length;
    groups->lowest = (float)lowest;
    groups->highest = (float)highest;
    EACH_LANE {
        for (int i = 0; i < length; i++)
            groups->weights[i][lane] = lane < count ? weights[lane * length + i] : 0;
    }
}

static weight_summary summarise(const fit_groups *groups) {
    weight_summary summary = {0};
    for (int i = 0; i < groups->length; i++)
        EACH_LANE {
            float weight = groups->weights[i][lane];
            summary.sum[lane] += weight;
            summary.least[lane] = MIN(weight, summary.least[lane]);
            summary.most[lane] = MAX(weight, summary.most[lane]);
        }
    return summary;
}

static inline float nearest_code(float steps, float lowest, float highest) {
    steps = MAX(steps, lowest);
    return fit_round(MIN(steps, highest));
}

static code_sums sum_codes(const fit_groups *groups, const fit_lines *lines) {
    code_sums sums = {0};
    float inverse[FIT_LANES];
    EACH_LANE {
        inverse[lane] = fit_inverse(lines->scale[lane]);
    }
    for (int i = 0; i < groups->length; i++) {
#pragma GCC unroll 2
        EACH_LANE {
            float weight = groups->weights[i][lane];
            float code =
                nearest_code((weight - lines->offset[lane]) * inverse[lane], groups->lowest, groups->highest);
            sums.code[lane] += code;
            sums.square[lane] += code * code;
            sums.product[lane] += code * weight;
        }
    }
    return sums;
}

static void keep_better(best_lines *best, int lane, float scale, float offset, float gain) {
    if (gain > best->gain[lane]) {
        best->lines.scale[lane] = scale;
        best->lines.offset[lane] = offset;
        best->gain[lane] = gain;
    }
}

static void try_through_zero(best_lines *best, int lane, const code_sums *sums) {
    float scale = sums->product[lane] / MAX(sums->square[lane], 1);
    keep_better(best, lane, scale, 0, scale * sums->product[lane]);
}

fit_lines fit_scales(const fit_groups *groups) {
    /* How far past the lowest code, which has the longest reach, the largest weight is aimed. */
    static const float overshoots[] = {0, 0.3f, 0.6f, 0.9f, -0.3f, -0.6f, -0.9f, -1.3f};
    weight_summary summary = summarise(groups);
    best_lines best = {0};
    for (size_t i = 0; i < COUNT_OF(overshoots); i++) {
        fit_lines guess = {0};
        EACH_LANE {
            float largest =
                summary.most[lane] > -summary.least[lane] ? summary.most[lane] : summary.least[lane];
            guess.scale[lane] = largest / (groups->lowest - overshoots[i]);
        }
        code_sums sums = sum_codes(groups, &guess);
        EACH_LANE {
            try_through_zero(&best, lane, &sums);
        }
    }
    return best.lines;
}

static void try_with_offsets(best_lines *best, const fit_groups *groups, const weight_summary *summary,
                             fit_lines guess) {
    code_sums sums = sum_codes(groups, &guess);
    float length = (float)groups->length;
    EACH_LANE {
        float spread = length * sums.square[lane] - sums.code[lane] * sums.code[lane];
        float scale = (length * sums.product[lane] - sums.code[lane] * summary->sum[lane]) / MAX(spread, 1);
        scale = spread > 0 ? MAX(scale, 0) : 0;
        float offset = (summary->sum[lane] - scale * sums.code[lane]) / length;
        if (offset > 0)
            try_through_zero(best, lane, &sums);
        else
            keep_better(best, lane, scale, offset, scale * sums.product[lane] + offset * summary->sum[lane]);
    }
}

fit_lines fit_scales_and_offsets(const fit_groups *groups) {
    /* How far past the first and the last code the extreme weights are aimed. */
    static const float overshoots[] = {-0.3f, 0.1f, 0.5f};
    weight_summary summary = summarise(groups);
    best_lines best = {0};
    for (size_t below = 0; below < COUNT_OF(overshoots); below++)
        for (size_t above = 0; above < COUNT_OF(overshoots); above++) {
            fit_lines guess;
            float steps = groups->highest + overshoots[below] + overshoots[above];
            EACH_LANE {
                guess.scale[lane] = (summary.most[lane] - summary.least[lane]) / steps;
                guess.offset[lane] = summary.least[lane] + overshoots[below] * guess.scale[lane];
            }
            try_with_offsets(&best, groups, &summary, guess);
        }
    try_with_offsets(&best, groups, &summary, best.lines);
    return best.lines;
}

void fit_errors(const fit_groups *groups, const fit_lines *lines, float errors[FIT_LANES]) {
    float inverse[FIT_LANES], sums[FIT_LANES] = {0};
    EACH_LANE {
        inverse[lane] = fit_inverse(lines->scale[lane]);
    }
    for (int i = 0; i < groups->length; i++) {
#pragma GCC unroll 2
        EACH_LANE {
            float rest = groups->weights[i][lane] - lines->offset[lane];
            rest -= lines->scale[lane] * nearest_code(rest * inverse[lane], groups->lowest, groups->highest);
            sums[lane] += rest * rest;
        }
    }
    EACH_LANE {
        errors[lane] = sums[lane];
    }
}

void fit_codes(const fit_groups *groups, const fit_lines *lines, uint8_t *restrict codes) {
    EACH_LANE {
        float inverse = fit_inverse(lines->scale[lane]);
        for (int i = 0; i < groups->length; i++) {
            float steps = (groups->weights[i][lane] - lines->offset[lane]) * inverse;
            codes[lane * groups->length + i] =
                (uint8_t)(nearest_code(steps, groups->lowest, groups->highest) - groups->lowest);
        }
    }
}
