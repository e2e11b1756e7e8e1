/* Q4_1: an F16 scale and offset, then 32 nibbles. */
#ifndef SLUICE_FORMATS_Q4_1_H
#define SLUICE_FORMATS_Q4_1_H

#include "block.h"

FORMAT_SCALE_AT(q4_1, 0)
FORMAT_WITHOUT_SUBSCALES(q4_1)
FORMAT_OFFSET_AT(q4_1, 2)

FORMAT_FN int q4_1_code(FORMAT_BLOCK b, int i) {
    return block_nibble(b, 4, i);
}

#endif
