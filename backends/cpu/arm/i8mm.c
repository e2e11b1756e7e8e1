/* The i8mm level: smmla and bfmmla, as the Neoverse V3AE of Jetson Thor has. */
#define SQUARE_SUMS 1

#include "arm/common.h"
#include "arm/step.h"

KERNEL_FN void add_step(vi sums[2][2], const vi rows[2][2], vi tokens, int count) {
    (void)count;
    UNROLL
    for (int i = 0; i < 4; i++)
        __asm__ volatile("smmla %0.4s, %1.16b, %2.16b"
                         : "+w"(sums[i / 2][i % 2])
                         : "w"(tokens), "w"(rows[i / 2][i % 2]));
}

#include "arm/unpack.h"

#include "templates/level.h"

#include "arm/attend.h"
#include "arm/bf16.h"
#include "arm/dot.h"

void kernels_i8mm(cpu_kernels *k) {
    fill_kernels(k);
    k->formats[FORMAT_BF16].multiply = multiply_bf16;
    k->formats[FORMAT_BF16].dot_tokens = BF16_TOKENS / 2;
}
