/* IQ4_NL: an F16 scale, then 32 nibbles that each pick a value. */
#ifndef SLUICE_FORMATS_IQ4_NL_H
#define SLUICE_FORMATS_IQ4_NL_H

#include "codebooks/iq4.h"

PER_BLOCK(iq4_nl_scale, BLOCK_F16(b, 0))
PER_GROUP(iq4_nl_subscale, 1)
NO_OFFSETS(iq4_nl)

FORMAT_FN int iq4_nl_code(FORMAT_BLOCK b, int i) {
    return CODE_PICK(iq4_codebook, block_nibble(b, 2, i));
}

#endif
