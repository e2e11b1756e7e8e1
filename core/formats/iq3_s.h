/* IQ3_S: an F16 scale, 64 bytes that pick entries, one more bit for each, 256 signs, then 8 nibbles of
 * subscales. */
#ifndef SLUICE_FORMATS_IQ3_S_H
#define SLUICE_FORMATS_IQ3_S_H

#include "codebooks/iq3_s.h"
#include "signs.h"

PER_BLOCK(iq3_s_scale, BLOCK_F16(b, 0))
PER_GROUP(iq3_s_subscale, 2 * block_field(b, 106, g, 4) + 1)
NO_OFFSETS(iq3_s)

FORMAT_FN int iq3_s_code(FORMAT_BLOCK b, int i) {
    int entry = block_field(b, 66, i / 4, 1) << 8 | BLOCK_U8(b, 2 + i / 4);
    return CODE_ALL(15) + with_sign(CODE_RUN(iq3_s_codebook, 4 * entry + i % 4), BLOCK_U8(b, 74 + i / 8), i);
}

#endif
