/* Q6_K: 256 nibbles, 256 pairs of high bits, 16 signed subscales, then an F16 scale. */
#ifndef SLUICE_FORMATS_Q6_K_H
#define SLUICE_FORMATS_Q6_K_H

#include "block.h"

PER_BLOCK(q6_k_scale, BLOCK_F16(b, 208))
PER_GROUP(q6_k_subscale, BLOCK_I8(b, 192 + g))
NO_OFFSETS(q6_k)

/* Each half of the block has 64 bytes of nibbles and 32 of high bits. */
FORMAT_FN int q6_k_code(FORMAT_BLOCK b, int i) {
    int low = CODE_BITS(b, i / 128 * 64 + i % 64, i / 64 % 2 * 4, 4);
    return block_bit_pair(b, 128, i) << 4 | low;
}

#endif
