/* MXFP4: a power of two in one byte, then 32 four-bit floats. */
#ifndef SLUICE_FORMATS_MXFP4_H
#define SLUICE_FORMATS_MXFP4_H

#include "block.h"

/* For a sign, two bits of exponent and one of fraction: twice the value, plus 12. */
FORMAT_TABLE uint8_t fp4_codebook[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

/* 2^(exponent - 128): half of the stored scale, as the values are doubled. */
FORMAT_FN float mxfp4_power(int exponent) {
    return float_from_bits(exponent < 2 ? 1u << (21 + exponent) : FORMAT_CAST(uint32_t, exponent - 1) << 23);
}

PER_BLOCK(mxfp4_scale, mxfp4_power(BLOCK_U8(b, 0)))
PER_GROUP(mxfp4_subscale, 1)
NO_OFFSETS(mxfp4)

FORMAT_FN int mxfp4_code(FORMAT_BLOCK b, int i) {
    return CODE_PICK(fp4_codebook, block_nibble(b, 1, i));
}

#endif
