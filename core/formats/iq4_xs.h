/* IQ4_XS: an F16 scale, the high bits and then the nibbles of 8 subscales, and 256 nibbles that each pick
 * a value. */
#ifndef SLUICE_FORMATS_IQ4_XS_H
#define SLUICE_FORMATS_IQ4_XS_H

#include "codebooks/iq4.h"

PER_BLOCK(iq4_xs_scale, BLOCK_F16(b, 0))
PER_GROUP(iq4_xs_subscale, (block_field(b, 2, g, 2) << 4 | block_field(b, 4, g, 4)) - 32)
NO_OFFSETS(iq4_xs)

FORMAT_FN int iq4_xs_code(FORMAT_BLOCK b, int i) {
    return CODE_PICK(iq4_codebook, block_nibble(b, 8 + i / 32 * 16, i % 32));
}

#endif
