/* Q5_1: an F16 scale and offset, 32 fifth bits, then 32 nibbles. */
#ifndef SLUICE_FORMATS_Q5_1_H
#define SLUICE_FORMATS_Q5_1_H

#include "block.h"

PER_BLOCK(q5_1_scale, BLOCK_F16(b, 0))
PER_GROUP(q5_1_subscale, 1)
PER_BLOCK(q5_1_offset, BLOCK_F16(b, 2))
PER_GROUP(q5_1_suboffset, 1)

FORMAT_FN int q5_1_code(FORMAT_BLOCK b, int i) {
    return CODE_FLAG(b, 4, i) << 4 | block_nibble(b, 8, i);
}

#endif
