/* Loading and rearranging bytes, as the unpacking of several formats needs it. */

typedef uint32_t eight_words __attribute__((vector_size(CHUNK)));

/* Bit i of byte i. */
static const int64_t OWN_BITS = (int64_t)0x8040201008040201;

/* Up to eight bytes. */
KERNEL_FN int64_t number_at(const void *bytes, size_t count) {
    int64_t number = 0;
    memcpy(&number, bytes, count);
    return number;
}

#define load4(bytes) _mm_cvtsi32_si128((int32_t)number_at(bytes, 4))
#define load8(bytes) _mm_cvtsi64_si128(number_at(bytes, 8))
#define repeat4(bytes) _mm256_set1_epi32((int32_t)number_at(bytes, 4))
#define repeat8(bytes) _mm256_set1_epi64x(number_at(bytes, 8))

KERNEL_FN __m128i load16(const void *bytes) {
    return _mm_loadu_si128(bytes);
}

KERNEL_FN __m256i load32(const void *bytes) {
    return _mm256_loadu_si256(bytes);
}

KERNEL_FN __m256i repeat16(const void *bytes) {
    return _mm256_broadcastsi128_si256(load16(bytes));
}

KERNEL_FN __m256i two_sixteens(const void *low, const void *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load16(low)), load16(high), 1);
}

/* Four bytes from each of eight rows. Loads spread them, which leaves only the cheapest of shuffles. */
KERNEL_FN __m256i eight_words_at(const uint8_t *const *rows, size_t at) {
    __m256i pairs[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        pairs[i] = _mm256_blend_epi32(repeat4(rows[2 * i] + at), repeat4(rows[2 * i + 1] + at), 0xaa);
    return _mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0xcc),
                              _mm256_blend_epi32(pairs[2], pairs[3], 0xcc), 0xf0);
}

/* The other half is undefined. */
KERNEL_FN chunk_bytes low_half(__m128i bytes) {
    return (chunk_bytes)_mm256_castsi128_si256(bytes);
}

/* In each byte, `count` bits from `from` moved to `to`. */
KERNEL_FN chunk_bytes move_bits(__m256i bytes, int from, int to, int count) {
    __m256i moved = from == to  ? bytes
                    : from > to ? _mm256_srli_epi16(bytes, from - to)
                                : _mm256_slli_epi16(bytes, to - from);
    return (chunk_bytes)moved & (uint8_t)(((1 << count) - 1) << to);
}

/* The low nibbles, then the high ones. */
KERNEL_FN chunk_bytes nibbles(const uint8_t *sixteen) {
    return (chunk_bytes)_mm256_srlv_epi64(repeat16(sixteen), _mm256_setr_epi64x(0, 0, 4, 4)) & 15;
}

/* Of the first eight bytes, each one's low nibble and then its high one. */
KERNEL_FN __m128i nibbles_in_turn(__m128i bytes) {
    return _mm_unpacklo_epi8(bytes, _mm_srli_epi16(bytes, 4)) & _mm_set1_epi8(15);
}

KERNEL_FN chunk_bytes look_up(__m128i table, chunk_bytes indices) {
    return (chunk_bytes)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), (__m256i)indices);
}

/* The indices that fill a vector with one of its eight 16-bit words. */
KERNEL_FN __m256i each_word(int which) {
    return _mm256_set1_epi16((int16_t)(0x0100 + 0x0202 * which));
}

/* Four bytes from `first`, which both halves of `bytes` must hold. */
KERNEL_FN __m256i each_eight_times(__m256i bytes, int first) {
    const int64_t each = 0x0101010101010101;
    return _mm256_shuffle_epi8(
        bytes, _mm256_setr_epi64x(first * each, (first + 1) * each, (first + 2) * each, (first + 3) * each));
}

/* For each of 32 bits, a byte full of it. */
KERNEL_FN chunk_bytes bit_masks(const uint8_t *four) {
    __m256i own_bits = _mm256_set1_epi64x(OWN_BITS);
    return (chunk_bytes)_mm256_cmpeq_epi8(each_eight_times(repeat4(four), 0) & own_bits, own_bits);
}
