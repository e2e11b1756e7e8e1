/* IQ2_XS: an F16 scale, 32 times nine bits that pick an entry and seven signs, then 16 nibbles of
 * subscales. */
#ifndef SLUICE_FORMATS_IQ2_XS_H
#define SLUICE_FORMATS_IQ2_XS_H

#include "codebooks/iq2_xs.h"
#include "signs.h"

PER_BLOCK(iq2_xs_scale, BLOCK_F16(b, 0) / 8)
PER_GROUP(iq2_xs_subscale, 2 * block_field(b, 66, g, 4) + 1)
NO_OFFSETS(iq2_xs)

FORMAT_FN int iq2_xs_code(FORMAT_BLOCK b, int i) {
    int both = BLOCK_U16(b, 2 + i / 8 * 2);
    return CODE_ALL(43) +
           with_sign(CODE_RUN(iq2_xs_codebook, 8 * (both & 511) + i % 8), eight_signs(both >> 9), i);
}

#endif
