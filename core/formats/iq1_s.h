/* IQ1_S: an F16 scale, 32 bytes that pick entries, then 16 bits for each group: three more for each of its
 * entries, three of subscale, and one that moves its weights down by an eighth rather than up. */
#ifndef SLUICE_FORMATS_IQ1_S_H
#define SLUICE_FORMATS_IQ1_S_H

#include "codebooks/iq1.h"

PER_BLOCK(iq1_s_scale, BLOCK_F16(b, 0) / 8)
PER_GROUP(iq1_s_subscale, 2 * BLOCK_BITS(b, 35 + 2 * g, 4, 3) + 1)
NO_OFFSETS(iq1_s)

FORMAT_FN int iq1_s_code(FORMAT_BLOCK b, int i) {
    int rest = BLOCK_U16(b, 34 + i / 32 * 2),
        entry = (rest >> 3 * (i / 8 % 4) & 7) << 8 | BLOCK_U8(b, 2 + i / 8);
    return CODE_RUN(iq1_codebook, 8 * entry + i % 8) + CODE_ALL(rest >> 15 != 0 ? 0 : 2);
}

#endif
