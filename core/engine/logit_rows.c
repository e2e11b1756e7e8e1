#include "engine/logit_rows.h"

#include "base/common.h"

#include <math.h>
#include <string.h>

enum { LANES = 4, SKIPPED = 4 * LANES, SUMMED_AS_FLOATS = 64 * LANES };

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(LANES * sizeof(int32_t))));

static floats load(const float *from) {
    floats loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

static bool all_at_most(const float *logits, float bar) {
    integers low = load(logits) <= bar;
    for (size_t i = LANES; i < SKIPPED; i += LANES)
        low &= load(logits + i) <= bar;
    return low[0] & low[1] & low[2] & low[3];
}

size_t logits_next_above(const float *logits, size_t from, size_t count, float bar) {
    while (from + SKIPPED <= count && logits[from] <= bar && all_at_most(logits + from, bar))
        from += SKIPPED;
    while (from < count && logits[from] <= bar)
        from++;
    return from;
}

/* For x up to 0, to within 3e-7 + 1e-7 |x| of the result. With x / ln 2 = n + r, that is Taylor's series for
 * 2^r, and n added to its exponent. Below 2^-100 it is 0. */
static floats exponential(floats x) {
    const float rounder = 0x1.8p23f; /* a sum with it has no fraction, and n in its last bits */
    integers counts = x > -69.0f;
    floats power = (floats)((integers)x & counts) * (float)M_LOG2E, shifted = power + rounder;
    floats r = (power - (shifted - rounder)) * (float)M_LN2, square = r * r;
    floats tail = (1.0f / 24 + r * (1.0f / 120)) + square * (1.0f / 720);
    floats series = (1 + r) + square * ((0.5f + r * (1.0f / 6)) + square * tail);
    typedef uint32_t bits __attribute__((vector_size(sizeof(floats))));
    return (floats)((integers)((bits)series + ((bits)shifted << 23)) & counts);
}

double logits_weight(const float *logits, size_t count, float top, float temperature) {
    double total = 0;
    size_t i = 0;
    while (i + LANES <= count) {
        floats sums = {0};
        for (size_t end = MIN(i + SUMMED_AS_FLOATS, count); i + LANES <= end; i += LANES)
            sums += exponential((load(logits + i) - top) / temperature);
        total += (double)sums[0] + sums[1] + sums[2] + sums[3];
    }
    for (; i < count; i++)
        total += expf((logits[i] - top) / temperature);
    return total;
}
