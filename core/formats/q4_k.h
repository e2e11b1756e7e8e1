/* Q4_K: F16 factors for subscales and minimums, 12 bytes holding eight of each, then 256 nibbles. */
#ifndef SLUICE_FORMATS_Q4_K_H
#define SLUICE_FORMATS_Q4_K_H

#include "block.h"

/* The 6-bit subscale (which = 0) or minimum (which = 1) of a group. Groups 0-3 have a byte each, whose top
 * two bits complete the nibbles of groups 4-7. */
FORMAT_FN int q4_k_six_bits(FORMAT_BLOCK b, int g, int which) {
    int at = 4 + 4 * which + g % 4;
    return g < 4 ? BLOCK_BITS(b, at, 0, 6)
                 : BLOCK_BITS(b, 8 + g, 4 * which, 4) | BLOCK_BITS(b, at, 6, 2) << 4;
}

/* Each 32 bytes from `at` hold one group in their low nibbles and the next in their high ones. */
FORMAT_FN int q4_k_nibble(FORMAT_BLOCK b, int at, int i) {
    return CODE_BITS(b, at + i / 64 * 32 + i % 32, i / 32 % 2 * 4, 4);
}

PER_BLOCK(q4_k_scale, BLOCK_F16(b, 0))
PER_GROUP(q4_k_subscale, q4_k_six_bits(b, g, 0))
PER_BLOCK(q4_k_offset, -BLOCK_F16(b, 2))
PER_GROUP(q4_k_suboffset, q4_k_six_bits(b, g, 1))

FORMAT_FN int q4_k_code(FORMAT_BLOCK b, int i) {
    return q4_k_nibble(b, 16, i);
}

#endif
