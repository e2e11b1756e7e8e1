/* IQ2_KL, of ik_llama.cpp: the high bits and then the nibbles of 8 subscales, and the nibbles and then the
 * fifth bits of 128 numbers that each pick a pair of weights. The scale is in the row's header. */
#ifndef SLUICE_FORMATS_IQ2_KL_H
#define SLUICE_FORMATS_IQ2_KL_H

#include "codebooks/iq2_kl.h"

PER_BLOCK(iq2_kl_scale, 1.0f)
PER_GROUP(iq2_kl_subscale, (block_field(b, 0, g, 2) << 4 | BLOCK_BITS(b, 2 + g % 4, g / 4 * 4, 4)) - 32)
NO_OFFSETS(iq2_kl)

FORMAT_FN int iq2_kl_code(FORMAT_BLOCK b, int i) {
    int g = i / 32, pair = i / 2 % 16;
    int entry =
        CODE_PAIR_BITS(b, 70 + pair, g, 1) << 4 | CODE_PAIR_BITS(b, 6 + g / 2 * 16 + pair, g % 2 * 4, 4);
    return CODE_PICK(iq2_kl_codebook, CODE_ODD(i) * 32 + entry);
}

#endif
