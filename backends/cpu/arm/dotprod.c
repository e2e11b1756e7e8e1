/* The dotprod level: Armv8.2 with sdot, as the Cortex-A78AE of Jetson Orin has. */
#define SQUARE_SUMS 0

#include "arm/common.h"
#include "arm/step.h"

KERNEL_FN void add_step(vi sums[2][2], const vi rows[2][2], vi tokens, int count) {
    UNROLL
    for (int j = 0; j < 2; j++) {
        UNROLL
        for (int i = 0; i < 2 * count; i++)
            sums[i / 2][i % 2] = add_lane_products(sums[i / 2][i % 2], rows[j][i % 2], tokens, i / 2 * 2 + j);
    }
}

#include "arm/unpack.h"

#include "templates/level.h"

#include "arm/attend.h"
#include "arm/dot.h"

void kernels_dotprod(cpu_kernels *k) {
    fill_kernels(k);
}
