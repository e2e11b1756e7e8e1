/* What both x86 levels start from. It comes before the formats' headers, to replace their HALF_TO_FLOAT. */
#ifndef SLUICE_CPU_X86_COMMON_H
#define SLUICE_CPU_X86_COMMON_H

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define DOT_ROWS 2
#define DOT_TOKENS 4
#define HALF_TO_FLOAT(half) _mm_cvtss_f32(_mm_cvtph_ps(_mm_set1_epi16((int16_t)(half))))

/* Transposes the four words in each 128 bits of x[0..3], with the intrinsics of one width. */
#define TRANSPOSE_FOURS(mm, type, out, x)                                                                \
    do {                                                                                                 \
        type low01 = mm##_unpacklo_epi32((x)[0], (x)[1]), low23 = mm##_unpacklo_epi32((x)[2], (x)[3]);   \
        type high01 = mm##_unpackhi_epi32((x)[0], (x)[1]), high23 = mm##_unpackhi_epi32((x)[2], (x)[3]); \
        (out)[0] = (vi)mm##_unpacklo_epi64(low01, low23);                                                \
        (out)[1] = (vi)mm##_unpackhi_epi64(low01, low23);                                                \
        (out)[2] = (vi)mm##_unpacklo_epi64(high01, high23);                                              \
        (out)[3] = (vi)mm##_unpackhi_epi64(high01, high23);                                              \
    } while (0)

#endif
