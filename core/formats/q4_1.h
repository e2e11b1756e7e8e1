/* Q4_1: an F16 scale and offset, then 32 nibbles. */
#ifndef SLUICE_FORMATS_Q4_1_H
#define SLUICE_FORMATS_Q4_1_H

#include "block.h"

PER_BLOCK(q4_1_scale, BLOCK_F16(b, 0))
PER_GROUP(q4_1_subscale, 1)
PER_BLOCK(q4_1_offset, BLOCK_F16(b, 2))
PER_GROUP(q4_1_suboffset, 1)

FORMAT_FN int q4_1_code(FORMAT_BLOCK b, int i) {
    return block_nibble(b, 4, i);
}

#endif
