/* Q8_0: an F16 scale, then 32 signed bytes. */
#ifndef SLUICE_FORMATS_Q8_0_H
#define SLUICE_FORMATS_Q8_0_H

#include "block.h"

FORMAT_SCALE_AT(q8_0, 0)
FORMAT_WITHOUT_SUBSCALES(q8_0)
FORMAT_WITHOUT_OFFSETS(q8_0)

FORMAT_FN int q8_0_code(FORMAT_BLOCK b, int i) {
    return BLOCK_U8(b, 2 + i) ^ 128;
}

#endif
