/* Q8_0: an F16 scale, then 32 signed bytes. */
#ifndef SLUICE_FORMATS_Q8_0_H
#define SLUICE_FORMATS_Q8_0_H

#include "block.h"

PER_BLOCK(q8_0_scale, BLOCK_F16(b, 0))
PER_GROUP(q8_0_subscale, 1)
NO_OFFSETS(q8_0)

FORMAT_FN int q8_0_code(FORMAT_BLOCK b, int i) {
    return CODE_BITS(b, 2 + i, 0, 8) ^ CODE_ALL(128);
}

#endif
