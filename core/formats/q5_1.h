/* Q5_1: an F16 scale and offset, 32 fifth bits, then 32 nibbles. */
#ifndef SLUICE_FORMATS_Q5_1_H
#define SLUICE_FORMATS_Q5_1_H

#include "block.h"

FORMAT_SCALE_AT(q5_1, 0)
FORMAT_WITHOUT_SUBSCALES(q5_1)
FORMAT_OFFSET_AT(q5_1, 2)

FORMAT_FN int q5_1_code(FORMAT_BLOCK b, int i) {
    return block_fifth_bit(b, 4, i) | block_nibble(b, 8, i);
}

#endif
