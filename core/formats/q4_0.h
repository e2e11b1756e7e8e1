/* Q4_0: an F16 scale, then 32 nibbles. */
#ifndef SLUICE_FORMATS_Q4_0_H
#define SLUICE_FORMATS_Q4_0_H

#include "block.h"

PER_BLOCK(q4_0_scale, BLOCK_F16(b, 0))
PER_GROUP(q4_0_subscale, 1)
NO_OFFSETS(q4_0)

FORMAT_FN int q4_0_code(FORMAT_BLOCK b, int i) {
    return block_nibble(b, 2, i);
}

#endif
