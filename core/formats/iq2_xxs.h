/* IQ2_XXS: an F16 scale, then for each group four bytes that pick entries and a word of signs and
 * subscale. */
#ifndef SLUICE_FORMATS_IQ2_XXS_H
#define SLUICE_FORMATS_IQ2_XXS_H

#include "codebooks/iq2_xxs.h"
#include "signs.h"

PER_BLOCK(iq2_xxs_scale, BLOCK_F16(b, 0) / 8)
PER_GROUP(iq2_xxs_subscale, signs_word_subscale(b, 6 + 8 * g))
NO_OFFSETS(iq2_xxs)

FORMAT_FN int iq2_xxs_code(FORMAT_BLOCK b, int i) {
    int entry = BLOCK_U8(b, 2 + i / 32 * 8 + i / 8 % 4);
    return CODE_ALL(43) + with_sign(CODE_RUN(iq2_xxs_codebook, 8 * entry + i % 8),
                                    signs_word_eight(b, 6 + i / 32 * 8, i / 8 % 4), i);
}

#endif
