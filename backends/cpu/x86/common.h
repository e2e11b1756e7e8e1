/* What both x86 levels start from. It comes before the formats' headers, to give them a faster BLOCK_F16. */
#ifndef SLUICE_CPU_X86_COMMON_H
#define SLUICE_CPU_X86_COMMON_H

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define DOT_ROWS 2

static inline float f16_at(const uint8_t *bytes) {
    uint16_t half;
    memcpy(&half, bytes, sizeof half);
    return _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(half)));
}

#define BLOCK_F16(block, at) f16_at((block) + (at))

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
