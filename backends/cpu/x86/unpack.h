/* The codes and factors that templates/unpack.h leaves to the processor, for both x86 levels. */

#include "x86/bytes.h"

KERNEL_FN chunk_bytes fp4_codes(chunk_bytes nibbles) {
    return look_up(load16(fp4_codebook), nibbles);
}

/* By way of signed values, which is how `dot` wants them: there the last step cancels. */
KERNEL_FN chunk_bytes iq4_codes(const uint8_t *sixteen) {
    return look_up(load16(iq4_codebook) ^ _mm_set1_epi8(INT8_MIN), nibbles(sixteen)) ^ 128;
}

KERNEL_FN chunk_bytes nvfp4_unpack(const uint8_t *b, int chunk) {
    __m256i twice = (__m256i)_mm256_permute_pd((__m256d)repeat16(b + 4 + 16 * chunk), 0xc);
    return fp4_codes((chunk_bytes)_mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 4, 0, 4)) & 15);
}

/* An 8-bit float is 256 times the F16 that starts with its bits. */
KERNEL_FN chunk_bytes nvfp4_factors(const uint8_t *b) {
    __m128i bytes = load4(b);
    bytes = _mm_andnot_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(0x7f)), bytes) & _mm_set1_epi8(0x7f);
    return low_half((__m128i)(_mm_cvtph_ps(_mm_slli_epi16(_mm_cvtepu8_epi16(bytes), 7)) * 128.0f));
}

KERNEL_FN chunk_bytes q3_k_factors(const uint8_t *b) {
    __m256i low = _mm256_srlv_epi64(repeat8(b + 96), _mm256_setr_epi64x(0, 4, 0, 4));
    __m256i high = _mm256_srlv_epi32(repeat4(b + 104), _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6));
    return (move_bits(high, 0, 4, 2) | move_bits(low, 0, 0, 4)) - 32;
}

/* The block starts with four words: the factors, then A, B and C. The result's words are A's six bits, C's
 * low nibbles with A's top bits, B's six bits, and C's high nibbles with B's top bits. */
KERNEL_FN chunk_bytes q4_k_factors(const uint8_t *b) {
    __m128i words = load16(b);
    __m128i low =
        _mm_srlv_epi32(_mm_shuffle_epi32(words, _MM_SHUFFLE(3, 2, 3, 1)), _mm_setr_epi32(0, 0, 0, 4));
    __m128i top = _mm_srli_epi32(_mm_shuffle_epi32(words, _MM_SHUFFLE(2, 2, 1, 1)), 2);
    low = _mm_and_si128(low, _mm_set1_epi64x(0x0f0f0f0f3f3f3f3f));
    top = _mm_and_si128(top, _mm_set1_epi64x(0x3030303000000000));
    return low_half(_mm_or_si128(low, top));
}

/* Eight subscales from their nibbles, one to a byte, and two bytes that hold their high bits. */
KERNEL_FN chunk_bytes six_bit_factors(__m128i nibbles, const uint8_t *high_bits) {
    __m128i on_top =
        _mm_mullo_epi16(_mm_set1_epi16((int16_t)BLOCK_U16(high_bits, 0)),
                        _mm_setr_epi16(1 << 14, 1 << 12, 1 << 10, 1 << 8, 1 << 6, 1 << 4, 1 << 2, 1));
    __m128i high = _mm_srli_epi16(on_top, 10);
    return low_half(
        _mm_sub_epi8((_mm_packs_epi16(high, high) & _mm_set1_epi8(0x30)) | nibbles, _mm_set1_epi8(32)));
}

KERNEL_FN chunk_bytes iq4_xs_factors(const uint8_t *b) {
    return six_bit_factors(nibbles_in_turn(load4(b + 4)), b + 2);
}

#include "x86/unpack_lanes.h"

#include "templates/unpack.h"
#include "x86/unpack_codebooks.h"
