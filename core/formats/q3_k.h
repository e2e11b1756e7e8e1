/* Q3_K: 256 high bits, 256 pairs of low bits, the nibbles and then the high bits of 16 subscales, and an
 * F16 scale. */
#ifndef SLUICE_FORMATS_Q3_K_H
#define SLUICE_FORMATS_Q3_K_H

#include "block.h"

PER_BLOCK(q3_k_scale, BLOCK_F16(b, 108))
PER_GROUP(q3_k_subscale,
          (BLOCK_BITS(b, 104 + g % 4, g / 4 * 2, 2) << 4 | BLOCK_BITS(b, 96 + g % 8, g / 8 * 4, 4)) - 32)
NO_OFFSETS(q3_k)

FORMAT_FN int q3_k_code(FORMAT_BLOCK b, int i) {
    return CODE_BITS(b, i % 32, i / 32, 1) << 2 | block_bit_pair(b, 32, i);
}

#endif
