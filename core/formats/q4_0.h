/* Q4_0: an F16 scale, then 32 nibbles. */
#ifndef SLUICE_FORMATS_Q4_0_H
#define SLUICE_FORMATS_Q4_0_H

#include "block.h"

FORMAT_SCALE_AT(q4_0, 0)
FORMAT_WITHOUT_SUBSCALES(q4_0)
FORMAT_WITHOUT_OFFSETS(q4_0)

FORMAT_FN int q4_0_code(FORMAT_BLOCK b, int i) {
    return block_nibble(b, 2, i);
}

#endif
