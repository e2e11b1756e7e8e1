/* The codebook of IQ2_KL: the first values of its 32 pairs, then the second values, here plus 63.
 * The numbers are those of ik_llama.cpp, copyright (c) 2024-2025 The ik_llama.cpp authors, under the MIT
 * licence (see LICENSE in this folder). */
#ifndef SLUICE_FORMATS_CODEBOOKS_IQ2_KL_H
#define SLUICE_FORMATS_CODEBOOKS_IQ2_KL_H

#include "../block.h"

/* clang-format off */
FORMAT_TABLE uint8_t iq2_kl_codebook[2 * 32] = {
      0,   0,  23,  23,  23,  23,  40,  40,  40,  40,  40,  53,  53,  53,  53,  64,
     64,  64,  64,  64,  76,  76,  76,  76,  76,  91,  91,  91,  91,  91, 110, 110,
     40,  76,   0,  53,  76, 110,  23,  40,  64,  76,  91,   0,  64,  76, 110,  40,
     53,  64,  76,  91,  23,  40,  53,  64,  76,   0,  40,  64,  91, 110,  40,  76,
};
/* clang-format on */

#endif
