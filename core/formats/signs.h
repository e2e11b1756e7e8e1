/* The signs of the IQ2 and IQ3 formats, whose codebooks hold only the sizes of weights. */
#ifndef SLUICE_FORMATS_SIGNS_H
#define SLUICE_FORMATS_SIGNS_H

#include "block.h"

/* The eighth sign makes the number of negative weights even. Bit n of the constant is the parity of n. */
FORMAT_FN int eight_signs(int seven) {
    return (0x6996 >> ((seven ^ seven >> 4) & 15) & 1) << 7 | seven;
}

/* A word of 32 bits at `at` holds four times seven signs, and then a subscale. */
FORMAT_FN int signs_word_eight(FORMAT_BLOCK b, int at, int which) {
    uint32_t word =
        FORMAT_CAST(uint32_t, BLOCK_U16(b, at + 2)) << 16 | FORMAT_CAST(uint32_t, BLOCK_U16(b, at));
    return eight_signs(FORMAT_CAST(int, word >> 7 * which & 127));
}

FORMAT_FN int signs_word_subscale(FORMAT_BLOCK b, int at) {
    return 2 * BLOCK_BITS(b, at + 3, 4, 4) + 1;
}

#endif
