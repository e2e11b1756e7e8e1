/* IQ1_M: 32 bytes that pick entries, then a nibble for each: three more bits, and one that moves its
 * weights down by an eighth rather than up. Last come four times 16 bits: four subscales and a nibble of
 * the F16 scale. */
#ifndef SLUICE_FORMATS_IQ1_M_H
#define SLUICE_FORMATS_IQ1_M_H

#include "codebooks/iq1.h"

FORMAT_FN uint16_t iq1_m_half(FORMAT_BLOCK b) {
    return FORMAT_CAST(uint16_t, BLOCK_BITS(b, 49, 4, 4) | BLOCK_BITS(b, 51, 4, 4) << 4 |
                                     BLOCK_BITS(b, 53, 4, 4) << 8 | BLOCK_BITS(b, 55, 4, 4) << 12);
}

PER_BLOCK(iq1_m_scale, HALF_TO_FLOAT(iq1_m_half(b)) / 8)
PER_GROUP(iq1_m_subscale, 2 * (BLOCK_U16(b, 48 + g / 4 * 2) >> 3 * (g % 4) & 7) + 1)
NO_OFFSETS(iq1_m)

FORMAT_FN int iq1_m_code(FORMAT_BLOCK b, int i) {
    int rest = block_field(b, 32, i / 8, 4), entry = (rest & 7) << 8 | BLOCK_U8(b, i / 8);
    return CODE_RUN(iq1_codebook, 8 * entry + i % 8) + CODE_ALL(rest >> 3 != 0 ? 0 : 2);
}

#endif
