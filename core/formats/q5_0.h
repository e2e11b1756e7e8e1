/* Q5_0: an F16 scale, 32 fifth bits, then 32 nibbles. */
#ifndef SLUICE_FORMATS_Q5_0_H
#define SLUICE_FORMATS_Q5_0_H

#include "block.h"

FORMAT_SCALE_AT(q5_0, 0)
FORMAT_WITHOUT_SUBSCALES(q5_0)
FORMAT_WITHOUT_OFFSETS(q5_0)

FORMAT_FN int q5_0_code(FORMAT_BLOCK b, int i) {
    return block_fifth_bit(b, 2, i) | block_nibble(b, 6, i);
}

#endif
