/* The codebook of IQ4_NL and IQ4_XS: sixteen values, here plus 128.
 * The numbers are those of ggml, copyright (c) 2023-2026 The ggml authors, under the MIT licence (see
 * LICENSE in this folder). */
#ifndef SLUICE_FORMATS_CODEBOOKS_IQ4_H
#define SLUICE_FORMATS_CODEBOOKS_IQ4_H

#include "../block.h"

/* clang-format off */
FORMAT_TABLE uint8_t iq4_codebook[16] = {
       1,   24,   45,   63,   79,   93,  106,  118,  129,  141,  153,  166,  181,  197,  217,  241,
};
/* clang-format on */

#endif
