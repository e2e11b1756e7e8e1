/* Q6_K: 256 nibbles, 256 pairs of high bits, 16 signed subscales, then an F16 scale. */
#ifndef SLUICE_FORMATS_Q6_K_H
#define SLUICE_FORMATS_Q6_K_H

#include "block.h"

FORMAT_SCALE_AT(q6_k, 208)
FORMAT_WITHOUT_OFFSETS(q6_k)

FORMAT_FN int q6_k_subscale(FORMAT_BLOCK b, int g) {
    return BLOCK_I8(b, 192 + g);
}

/* Each half of the block has 64 bytes of nibbles and 32 of high bits. */
FORMAT_FN int q6_k_code(FORMAT_BLOCK b, int i) {
    int low = BLOCK_BITS(b, i / 128 * 64 + i % 64, i / 64 % 2 * 4, 4);
    return BLOCK_BITS(b, 128 + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2) << 4 | low;
}

#endif
