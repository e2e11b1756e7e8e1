/* Q2_K: 16 bytes of a subscale and a minimum each, 256 pairs of bits, then F16 factors for those two. */
#ifndef SLUICE_FORMATS_Q2_K_H
#define SLUICE_FORMATS_Q2_K_H

#include "block.h"

PER_BLOCK(q2_k_scale, BLOCK_F16(b, 80))
PER_GROUP(q2_k_subscale, BLOCK_BITS(b, g, 0, 4))
PER_BLOCK(q2_k_offset, -BLOCK_F16(b, 82))
PER_GROUP(q2_k_suboffset, BLOCK_BITS(b, g, 4, 4))

FORMAT_FN int q2_k_code(FORMAT_BLOCK b, int i) {
    return block_bit_pair(b, 16, i);
}

#endif
