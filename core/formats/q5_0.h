/* Q5_0: an F16 scale, 32 fifth bits, then 32 nibbles. */
#ifndef SLUICE_FORMATS_Q5_0_H
#define SLUICE_FORMATS_Q5_0_H

#include "block.h"

PER_BLOCK(q5_0_scale, BLOCK_F16(b, 0))
PER_GROUP(q5_0_subscale, 1)
NO_OFFSETS(q5_0)

FORMAT_FN int q5_0_code(FORMAT_BLOCK b, int i) {
    return CODE_FLAG(b, 2, i) << 4 | block_nibble(b, 6, i);
}

#endif
