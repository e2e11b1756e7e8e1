/* The AVX-512 level, with VNNI. */
#define LANES 16
#define TILE_TOKENS 6
#define PAIRED_SUMS 0

#include "x86/common.h"

#include "templates/vector.h"

KERNEL_FN vf max_floats(vf a, vf b) {
    return _mm512_max_ps(a, b);
}

KERNEL_FN vi max_ints(vi a, vi b) {
    return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

KERNEL_FN vi round_floats(vf x) {
    return (vi)_mm512_cvtps_epi32(x);
}

KERNEL_FN vf load_halves(const uint16_t *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)halves));
}

KERNEL_FN void store_halves(uint16_t *halves, vf x) {
    _mm256_storeu_si256((void *)halves, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

KERNEL_FN vi load_int8(const uint8_t *bytes) {
    return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)bytes));
}

KERNEL_FN vi load_int8_words(const uint8_t *bytes) {
    return (vi)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)bytes));
}

KERNEL_FN vi load_int8_pairs(const uint8_t *first, const uint8_t *second) {
    __m128i a = _mm_loadu_si128((const void *)first), b = _mm_loadu_si128((const void *)second);
    return (vi)_mm512_cvtepi8_epi16(_mm256_set_m128i(_mm_unpackhi_epi8(a, b), _mm_unpacklo_epi8(a, b)));
}

KERNEL_FN void store_int8(int8_t *out, const vi *x) {
    _mm_storeu_si128((void *)out, _mm512_cvtsepi32_epi8((__m512i)x[0]));
    _mm_storeu_si128((void *)(out + LANES), _mm512_cvtsepi32_epi8((__m512i)x[1]));
}

KERNEL_FN void store_int16(int16_t *out, vi low, vi high) {
    _mm256_storeu_si256((void *)out, _mm512_cvtsepi32_epi16((__m512i)low));
    _mm256_storeu_si256((void *)(out + LANES), _mm512_cvtsepi32_epi16((__m512i)high));
}

KERNEL_FN __m512i join(chunk_bytes low, chunk_bytes high) {
    return _mm512_inserti64x4(_mm512_castsi256_si512((__m256i)low), (__m256i)high, 1);
}

KERNEL_FN void rows_to_lanes(vi out[CHUNK / 4], const chunk_bytes rows[LANES]) {
    __m512i front[4], back[4]; /* the two sides of rows r, r + 4, r + 8 and r + 12 */
    UNROLL
    for (int r = 0; r < 4; r++) {
        __m512i a = join(rows[r], rows[r + 4]), b = join(rows[r + 8], rows[r + 12]);
        front[r] = _mm512_shuffle_i32x4(a, b, _MM_SHUFFLE(2, 0, 2, 0));
        back[r] = _mm512_shuffle_i32x4(a, b, _MM_SHUFFLE(3, 1, 3, 1));
    }
    TRANSPOSE_FOURS(_mm512, __m512i, out, front);
    TRANSPOSE_FOURS(_mm512, __m512i, out + 4, back);
}

KERNEL_FN void add_byte_products(vi sums[2], const vi codes[2], vi x) {
    UNROLL
    for (int half = 0; half < 2; half++)
        sums[half] = (vi)_mm512_dpbusd_epi32((__m512i)sums[half], (__m512i)codes[half], (__m512i)x);
}

KERNEL_FN vi word_products(vi words, vi x) {
    return (vi)_mm512_madd_epi16((__m512i)words, (__m512i)x);
}

KERNEL_FN void add_word_products(vi sums[2], const vi words[2], vi x) {
    UNROLL
    for (int half = 0; half < 2; half++)
        sums[half] = (vi)_mm512_dpwssd_epi32((__m512i)sums[half], (__m512i)words[half], (__m512i)x);
}

#include "x86/unpack.h"

KERNEL_FN void four_words_at(const uint8_t *const rows[LANES], size_t at, vi out[4]) {
    __m512i x[4];
    UNROLL
    for (int r = 0; r < 4; r++)
        x[r] = join((chunk_bytes)two_sixteens(rows[r] + at, rows[r + 4] + at),
                    (chunk_bytes)two_sixteens(rows[r + 8] + at, rows[r + 12] + at));
    TRANSPOSE_FOURS(_mm512, __m512i, out, x);
}

KERNEL_FN vi word_at(const uint8_t *const rows[LANES], size_t at) {
    return (vi)join((chunk_bytes)eight_words_at(rows, at), (chunk_bytes)eight_words_at(rows + 8, at));
}

KERNEL_FN vf low_halves(vi words) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)words));
}

KERNEL_FN vi look_up_lanes(__m128i table, vi indices) {
    return (vi)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(table), (__m512i)indices);
}

#include "templates/level.h"
#include "x86/dot.h"

void kernels_avx512(cpu_kernels *k) {
    fill_kernels(k);
}
