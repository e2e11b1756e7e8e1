/* IQ2_S: an F16 scale, 32 bytes that pick entries, 256 signs, two more bits for each entry, then 16
 * nibbles of subscales. */
#ifndef SLUICE_FORMATS_IQ2_S_H
#define SLUICE_FORMATS_IQ2_S_H

#include "codebooks/iq2_s.h"
#include "signs.h"

PER_BLOCK(iq2_s_scale, BLOCK_F16(b, 0) / 8)
PER_GROUP(iq2_s_subscale, 2 * block_field(b, 74, g, 4) + 1)
NO_OFFSETS(iq2_s)

FORMAT_FN int iq2_s_code(FORMAT_BLOCK b, int i) {
    int entry = block_field(b, 66, i / 8, 2) << 8 | BLOCK_U8(b, 2 + i / 8);
    return CODE_ALL(43) + with_sign(CODE_RUN(iq2_s_codebook, 8 * entry + i % 8), BLOCK_U8(b, 34 + i / 8), i);
}

#endif
