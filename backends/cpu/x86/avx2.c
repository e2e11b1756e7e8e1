/* The AVX2 level. */
#define LANES 8
#define TILE_TOKENS 5
#define PAIRED_SUMS 1

#include "x86/common.h"

#include "templates/vector.h"

KERNEL_FN vf max_floats(vf a, vf b) {
    return _mm256_max_ps(a, b);
}

KERNEL_FN vi max_ints(vi a, vi b) {
    return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

KERNEL_FN vi round_floats(vf x) {
    return (vi)_mm256_cvtps_epi32(x);
}

KERNEL_FN vf load_halves(const uint16_t *halves) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)halves));
}

KERNEL_FN void store_halves(uint16_t *halves, vf x) {
    _mm_storeu_si128((void *)halves, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

KERNEL_FN vi load_int8(const uint8_t *bytes) {
    return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)bytes));
}

KERNEL_FN vi load_int8_words(const uint8_t *bytes) {
    return (vi)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)bytes));
}

KERNEL_FN vi load_int8_pairs(const uint8_t *first, const uint8_t *second) {
    return (vi)_mm256_cvtepi8_epi16(
        _mm_unpacklo_epi8(_mm_loadl_epi64((const void *)first), _mm_loadl_epi64((const void *)second)));
}

KERNEL_FN void store_int8(int8_t *out, const vi *x) {
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                       _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]));
    _mm256_storeu_si256((void *)out,
                        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

KERNEL_FN void store_int16(int16_t *out, vi low, vi high) {
    __m256i words = _mm256_packs_epi32((__m256i)low, (__m256i)high);
    _mm256_storeu_si256((void *)out, _mm256_permute4x64_epi64(words, _MM_SHUFFLE(3, 1, 2, 0)));
}

KERNEL_FN void rows_to_lanes(vi out[CHUNK / 4], const chunk_bytes rows[LANES]) {
    UNROLL
    for (int side = 0; side < 2; side++) {
        __m256i x[4]; /* one side of rows r and r + 4 */
        UNROLL
        for (int r = 0; r < 4; r++)
            x[r] = side ? _mm256_permute2x128_si256((__m256i)rows[r], (__m256i)rows[r + 4], 0x31)
                        : _mm256_inserti128_si256((__m256i)rows[r],
                                                  _mm256_castsi256_si128((__m256i)rows[r + 4]), 1);
        TRANSPOSE_FOURS(_mm256, __m256i, out + 4 * side, x);
    }
}

KERNEL_FN vi byte_products(vi codes, vi x) {
    return (vi)_mm256_maddubs_epi16((__m256i)codes, (__m256i)x);
}

KERNEL_FN vi word_products(vi words, vi x) {
    return (vi)_mm256_madd_epi16((__m256i)words, (__m256i)x);
}

/* In assembly because the compiler would regroup a tile's additions and run out of registers. */
#define MULTIPLY_ADD(multiply, add, sums, factors, x)                                                     \
    vi first = (sums)[0], second = (sums)[1], spare;                                                      \
    __asm__(multiply " %3, %4, %2\n\t" multiply " %3, %5, %3\n\t" add " %2, %0, %0\n\t" add " %3, %1, %1" \
            : "+x"(first), "+x"(second), "=&x"(spare), "+&x"(x)                                           \
            : "x"((factors)[0]), "x"((factors)[1]));                                                      \
    (sums)[0] = first;                                                                                    \
    (sums)[1] = second

KERNEL_FN void add_byte_products(vi sums[2], const vi codes[2], vi x) {
    MULTIPLY_ADD("vpmaddubsw", "vpaddw", sums, codes, x);
}

KERNEL_FN void add_word_products(vi sums[2], const vi words[2], vi x) {
    MULTIPLY_ADD("vpmaddwd", "vpaddd", sums, words, x);
}

#include "x86/unpack.h"

KERNEL_FN void four_words_at(const uint8_t *const rows[LANES], size_t at, vi out[4]) {
    __m256i x[4];
    UNROLL
    for (int r = 0; r < 4; r++)
        x[r] = two_sixteens(rows[r] + at, rows[r + 4] + at);
    TRANSPOSE_FOURS(_mm256, __m256i, out, x);
}

KERNEL_FN vi word_at(const uint8_t *const rows[LANES], size_t at) {
    return (vi)eight_words_at(rows, at);
}

KERNEL_FN vf low_halves(vi words) {
    __m256i low = (__m256i)(words & 0xffff);
    return _mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

KERNEL_FN vi look_up_lanes(__m128i table, vi indices) {
    return (vi)look_up(table, (chunk_bytes)indices);
}

#include "templates/level.h"
#include "x86/dot.h"

void kernels_avx2(cpu_kernels *k) {
    fill_kernels(k);
}
