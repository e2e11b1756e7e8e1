/* NVFP4: four unsigned 8-bit floats, then for each of them 16 four-bit floats in 8 bytes. */
#ifndef SLUICE_FORMATS_NVFP4_H
#define SLUICE_FORMATS_NVFP4_H

#include "mxfp4.h"

/* Four bits of exponent and three of fraction, in units of 2^-9. The pattern of NaN stands for 0. */
FORMAT_FN int nvfp4_units(int byte) {
    int exponent = byte >> 3 & 15, fraction = byte & 7;
    if (byte == 0x7f)
        return 0;
    return exponent != 0 ? (8 + fraction) << (exponent - 1) : fraction;
}

PER_BLOCK(nvfp4_scale, 1.0f / 1024)
PER_GROUP(nvfp4_subscale, nvfp4_units(BLOCK_U8(b, g)))
NO_OFFSETS(nvfp4)

FORMAT_FN int nvfp4_code(FORMAT_BLOCK b, int i) {
    return CODE_PICK(fp4_codebook, CODE_BITS(b, 4 + i / 16 * 8 + i % 8, i / 8 % 2 * 4, 4));
}

#endif
