/* Made-up contents for tensors in host memory, to check and time backends with. Padding is left alone. */
#ifndef SLUICE_OPS_FILL_H
#define SLUICE_OPS_FILL_H

#include "base/random.h"
#include "ops/ops.h"

static inline uint32_t random_below(uint64_t *random, size_t limit) {
    return (uint32_t)(random_unit(random) * (double)limit);
}

/* Uniform in [-1, 1). */
static inline float random_signed(uint64_t *random) {
    return (float)(2 * random_unit(random) - 1);
}

/* The numbers below `count`, in any order. */
void fill_shuffled(int32_t *numbers, size_t count, uint64_t *random);
/* Values of mean 0 and about this root mean square, in any weight format. Codes take their whole range. */
void fill_random(const sluice_tensor *tensor, float rms, uint64_t *random);
/* For a block format: every weight as far from 0 as its codes go, which makes sums of products as large as
 * they can be. Matrices, or the rows of a single one, take turns among the ways to do so. */
void fill_extreme(const sluice_tensor *tensor, float magnitude);

#endif
