/* Each format's codes and factors, 32 bytes at a time, for both x86 levels. templates/traits.h describes
 * them. */

KERNEL_FN __m128i load16(const void *bytes) {
    return _mm_loadu_si128(bytes);
}

KERNEL_FN __m256i load32(const void *bytes) {
    return _mm256_loadu_si256(bytes);
}

/* In each byte, `count` bits from `from` moved to `to`. */
KERNEL_FN chunk_bytes move_bits(__m256i bytes, int from, int to, int count) {
    __m256i moved = from == to  ? bytes
                    : from > to ? _mm256_srli_epi16(bytes, from - to)
                                : _mm256_slli_epi16(bytes, to - from);
    return (chunk_bytes)moved & (uint8_t)(((1 << count) - 1) << to);
}

KERNEL_FN chunk_bytes nibbles(const uint8_t *sixteen) {
    __m256i twice = _mm256_broadcastsi128_si256(load16(sixteen));
    return (chunk_bytes)_mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 0, 4, 4)) & 15;
}

KERNEL_FN chunk_bytes fifth_bits(const uint8_t *four) {
    const int64_t each = 0x0101010101010101;
    int32_t bits;
    memcpy(&bits, four, sizeof bits);
    __m256i own_byte =
        _mm256_shuffle_epi8(_mm256_set1_epi32(bits), _mm256_setr_epi64x(0, each, 2 * each, 3 * each));
    __m256i own_bit = _mm256_set1_epi64x((int64_t)0x8040201008040201);
    return (chunk_bytes)_mm256_cmpeq_epi8(_mm256_and_si256(own_byte, own_bit), own_bit) & 16;
}

#define SMALL_BLOCK(name, codes)                                       \
    KERNEL_FN chunk_bytes name##_unpack(const uint8_t *b, int chunk) { \
        (void)chunk;                                                   \
        return codes;                                                  \
    }
SMALL_BLOCK(q4_0, nibbles(b + 2))
SMALL_BLOCK(q4_1, nibbles(b + 4))
SMALL_BLOCK(q5_0, fifth_bits(b + 2) | nibbles(b + 6))
SMALL_BLOCK(q5_1, fifth_bits(b + 4) | nibbles(b + 8))
SMALL_BLOCK(q8_0, (chunk_bytes)load32(b + 2) ^ 128)
SMALL_BLOCK(mxfp4,
            (chunk_bytes)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_setr_epi8(
                                                 12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0)),
                                             (__m256i)nibbles(b + 1)))
#define mxfp4_factors NULL
#define q4_0_factors NULL
#define q4_1_factors NULL
#define q5_0_factors NULL
#define q5_1_factors NULL
#define q8_0_factors NULL

KERNEL_FN chunk_bytes q4_k_unpack(const uint8_t *b, int chunk) {
    return move_bits(load32(b + 16 + chunk / 2 * 32), chunk % 2 * 4, 0, 4);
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
    return (chunk_bytes)_mm256_castsi128_si256(_mm_or_si128(low, top));
}

KERNEL_FN chunk_bytes q5_k_unpack(const uint8_t *b, int chunk) {
    return move_bits(load32(b + 16), chunk, 4, 1) | q4_k_unpack(b + 32, chunk);
}
#define q5_k_factors q4_k_factors

KERNEL_FN chunk_bytes q6_k_unpack(const uint8_t *b, int chunk) {
    return move_bits(load32(b + 128 + chunk / 4 * 32), chunk % 4 * 2, 4, 2) |
           move_bits(load32(b + chunk / 4 * 64 + chunk % 2 * 32), chunk / 2 % 2 * 4, 0, 4);
}

KERNEL_FN chunk_bytes q6_k_factors(const uint8_t *b) {
    return (chunk_bytes)_mm256_castsi128_si256(load16(b + 192));
}
