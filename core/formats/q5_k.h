/* Q5_K: the 16 bytes that start a Q4_K block, 256 fifth bits, then 256 nibbles. */
#ifndef SLUICE_FORMATS_Q5_K_H
#define SLUICE_FORMATS_Q5_K_H

#include "q4_k.h"

#define q5_k_scale q4_k_scale
#define q5_k_subscale q4_k_subscale
#define q5_k_offset q4_k_offset
#define q5_k_suboffset q4_k_suboffset

FORMAT_FN int q5_k_code(FORMAT_BLOCK b, int i) {
    return CODE_BITS(b, 16 + i % 32, i / 32, 1) << 4 | q4_k_nibble(b, 48, i);
}

#endif
