/* The CPU backend's AVX-512 level, compiled for AVX2 with SIMDe in place of the wider instructions. It also
 * stands in for levels.c, as the only level. This tests the level's source, not the code made from it. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* The conversions that SIMDe 0.7.4 lacks, each as two of half the width. */
typedef union {
    simde__m512 floats;
    simde__m512i integers;
    __m256 float_halves[2];
    __m256i integer_halves[2];
} two_halves;

static inline simde__m512i emulated_cvtps_epi32(simde__m512 x) {
    two_halves in = {x};
    return (two_halves){
        .integer_halves = {_mm256_cvtps_epi32(in.float_halves[0]), _mm256_cvtps_epi32(in.float_halves[1])}}
        .integers;
}

static inline simde__m512 emulated_cvtph_ps(__m256i x) {
    return (two_halves){.float_halves = {_mm256_cvtph_ps(_mm256_castsi256_si128(x)),
                                         _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1))}}
        .floats;
}

static inline simde__m512i emulated_cvtepi8_epi32(__m128i x) {
    return (two_halves){
        .integer_halves = {_mm256_cvtepi8_epi32(x), _mm256_cvtepi8_epi32(_mm_srli_si128(x, 8))}}
        .integers;
}

static inline __m256i emulated_cvtepi32_epi16(simde__m512i x) {
    two_halves in = {.integers = x};
    __m256i low = _mm256_set1_epi32(0xffff);
    __m256i words = _mm256_packus_epi32(in.integer_halves[0] & low, in.integer_halves[1] & low);
    return _mm256_permute4x64_epi64(words, _MM_SHUFFLE(3, 1, 2, 0));
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtps_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtepi8_epi32 emulated_cvtepi8_epi32
#define _mm512_cvtepi32_epi16 emulated_cvtepi32_epi16
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtps_ph(x, rounding)                                              \
    _mm256_setr_m128i(_mm256_cvtps_ph((two_halves){x}.float_halves[0], rounding), \
                      _mm256_cvtps_ph((two_halves){x}.float_halves[1], rounding))
#undef _mm512_madd_epi16 /* whose alias there has the wrong parameters */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
/* NOLINTEND(bugprone-reserved-identifier) */

/* One copy of each template then serves all formats, and compiles in a fraction of the time. */
#define always_inline

#include "x86/avx512.c" /* NOLINT(bugprone-suspicious-include) */

#include "levels.h"

#include <stdio.h>

void levels_list(char *out, size_t size) {
    snprintf(out, size, "avx512-emulated");
}

bool levels_fill(const char *name, cpu_kernels *k) {
    (void)name;
    kernels_avx512(k);
    return true;
}
