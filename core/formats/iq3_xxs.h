/* IQ3_XXS: an F16 scale, 64 bytes that pick entries, then for each group a word of signs and subscale. */
#ifndef SLUICE_FORMATS_IQ3_XXS_H
#define SLUICE_FORMATS_IQ3_XXS_H

#include "codebooks/iq3_xxs.h"
#include "signs.h"

PER_BLOCK(iq3_xxs_scale, BLOCK_F16(b, 0) / 2)
PER_GROUP(iq3_xxs_subscale, signs_word_subscale(b, 66 + 4 * g))
NO_OFFSETS(iq3_xxs)

FORMAT_FN int iq3_xxs_code(FORMAT_BLOCK b, int i) {
    int entry = BLOCK_U8(b, 2 + i / 4);
    return CODE_ALL(31) + with_sign(CODE_RUN(iq3_xxs_codebook, 4 * entry + i % 4),
                                    signs_word_eight(b, 66 + i / 32 * 4, i / 8 % 4), i);
}

#endif
