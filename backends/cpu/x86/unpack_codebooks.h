/* Unpacking the formats that look up several weights at once, for both x86 levels. Each works out all of a
 * block's entries and signs in vectors, and then loads the entries one by one, which is faster than gathering
 * them on most processors. */

/* In each word, the lowest four fields of `bits` bits, one to a byte. */
KERNEL_FN __m256i four_fields(__m256i words, int bits) {
    const uint32_t two = (1u << 2 * bits) - 1, one = ((1u << bits) - 1) * 0x10001;
    eight_words x = (eight_words)words;
    x = (x & two) | (x << (16 - 2 * bits) & two << 16);
    return (__m256i)((x & one) | (x << (8 - bits) & one << 8));
}

KERNEL_FN void store_entries(uint16_t *entries, __m256i first, __m256i second) {
    _mm256_storeu_si256((void *)entries, first);
    _mm256_storeu_si256((void *)(entries + 16), second);
}

KERNEL_FN void join_entries(uint16_t *entries, __m256i low_bytes, __m256i high_bytes) {
    __m256i a = _mm256_unpacklo_epi8(low_bytes, high_bytes), b = _mm256_unpackhi_epi8(low_bytes, high_bytes);
    store_entries(entries, _mm256_permute2x128_si256(a, b, 0x20), _mm256_permute2x128_si256(a, b, 0x31));
}

/* Entries are numbered by `size` bytes each. */
KERNEL_FN size_t entry_at(const void *entries, int size, int index) {
    return size == 1 ? ((const uint8_t *)entries)[index] : ((const uint16_t *)entries)[index];
}

/* A chunk from four entries of eight bytes. */
KERNEL_FN __m256i look_up_eights(const uint8_t *codebook, const void *entries, int size) {
    __m256i x[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        x[i] = repeat8(codebook + 8 * entry_at(entries, size, i));
    return _mm256_blend_epi32(_mm256_blend_epi32(x[0], x[1], 0x0c), _mm256_blend_epi32(x[2], x[3], 0xc0),
                              0xf0);
}

/* A chunk from eight entries of four bytes. */
KERNEL_FN __m256i look_up_fours(const uint8_t *codebook, const void *entries, int size) {
    __m256i x[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        x[i] = _mm256_blend_epi32(repeat4(codebook + 4 * entry_at(entries, size, 2 * i)),
                                  repeat4(codebook + 4 * entry_at(entries, size, 2 * i + 1)), 0xaa);
    return _mm256_blend_epi32(_mm256_blend_epi32(x[0], x[1], 0x0c), _mm256_blend_epi32(x[2], x[3], 0xc0),
                              0xf0);
}

/* From a byte for each eight weights of a block, a byte for each weight of a chunk. */
KERNEL_FN __m256i for_each_weight(__m256i eights, int chunk) {
    __m256i half = chunk < 4 ? _mm256_permute2x128_si256(eights, eights, 0x00)
                             : _mm256_permute2x128_si256(eights, eights, 0x11);
    return each_eight_times(half, chunk % 4 * 4);
}

/* Setting every other bit leaves 0xff for a negative weight. The addition then makes that byte negative and
 * the other kind positive, and neither of them zero. */
KERNEL_FN chunk_bytes signed_codes(__m256i sizes, __m256i signs, int chunk, uint8_t centre) {
    __m256i own_bit = _mm256_or_si256(for_each_weight(signs, chunk), _mm256_set1_epi64x(~OWN_BITS));
    return (chunk_bytes)_mm256_sign_epi8(sizes,
                                         _mm256_add_epi8(own_bit, _mm256_set1_epi64x(0x0081818181818181))) +
           centre;
}

/* As eight_signs, in each byte. */
KERNEL_FN __m256i complete_signs(__m256i sevens) {
    const __m128i parities = _mm_slli_epi16(_mm_setr_epi8(0, 1, 1, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0), 7);
    return sevens | (__m256i)look_up(parities, (chunk_bytes)(sevens ^ _mm256_srli_epi16(sevens, 4)) & 15);
}

KERNEL_FN chunk_bytes signs_word_factors(__m256i words) {
    __m256i odd = _mm256_srli_epi32(words, 27) | _mm256_set1_epi32(1);
    __m128i narrow = _mm_packs_epi32(_mm256_castsi256_si128(odd), _mm256_extracti128_si256(odd, 1));
    return low_half(_mm_packs_epi16(narrow, narrow));
}

/* 2n + 1 for each nibble. */
KERNEL_FN chunk_bytes odd_factors(__m128i bytes) {
    __m128i each = nibbles_in_turn(bytes);
    return low_half(_mm_add_epi8(each, each) | _mm_set1_epi8(1));
}

KERNEL_FN __m256i iq2_xxs_signs_words(const uint8_t *b) {
    __m256 odd = _mm256_shuffle_ps((__m256)load32(b + 2), (__m256)load32(b + 34), _MM_SHUFFLE(3, 1, 3, 1));
    return _mm256_permute4x64_epi64((__m256i)odd, _MM_SHUFFLE(3, 1, 2, 0));
}

KERNEL_FN void iq2_xxs_unpack(const uint8_t *b, const uint16_t *entries, chunk_bytes *codes) {
    (void)entries;
    __m256i signs = complete_signs(four_fields(iq2_xxs_signs_words(b), 7));
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++)
        codes[chunk] = signed_codes(look_up_eights(iq2_xxs_codebook, b + 2 + 8 * chunk, 1), signs, chunk, 43);
}

KERNEL_FN chunk_bytes iq2_xxs_factors(const uint8_t *b) {
    return signs_word_factors(iq2_xxs_signs_words(b));
}

KERNEL_FN void iq2_codes(chunk_bytes *codes, const uint8_t *codebook, const uint16_t *entries,
                         __m256i signs) {
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++)
        codes[chunk] = signed_codes(look_up_eights(codebook, entries + 4 * chunk, 2), signs, chunk, 43);
}

KERNEL_FN void iq2_xs_entries(const uint8_t *b, uint16_t *entries) {
    store_entries(entries, load32(b + 2) & _mm256_set1_epi16(511), load32(b + 34) & _mm256_set1_epi16(511));
}

KERNEL_FN void iq2_xs_unpack(const uint8_t *b, const uint16_t *entries, chunk_bytes *codes) {
    __m256i sevens =
        _mm256_packus_epi16(_mm256_srli_epi16(load32(b + 2), 9), _mm256_srli_epi16(load32(b + 34), 9));
    iq2_codes(codes, iq2_xs_codebook, entries,
              complete_signs(_mm256_permute4x64_epi64(sevens, _MM_SHUFFLE(3, 1, 2, 0))));
}

KERNEL_FN chunk_bytes iq2_xs_factors(const uint8_t *b) {
    return odd_factors(load8(b + 66));
}

KERNEL_FN void iq2_s_entries(const uint8_t *b, uint16_t *entries) {
    join_entries(entries, load32(b + 2), four_fields(_mm256_cvtepu8_epi32(load8(b + 66)), 2));
}

KERNEL_FN void iq2_s_unpack(const uint8_t *b, const uint16_t *entries, chunk_bytes *codes) {
    iq2_codes(codes, iq2_s_codebook, entries, load32(b + 34));
}

KERNEL_FN chunk_bytes iq2_s_factors(const uint8_t *b) {
    return odd_factors(load8(b + 74));
}

KERNEL_FN void iq3_xxs_unpack(const uint8_t *b, const uint16_t *entries, chunk_bytes *codes) {
    (void)entries;
    __m256i signs = complete_signs(four_fields(load32(b + 66), 7));
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++)
        codes[chunk] = signed_codes(look_up_fours(iq3_xxs_codebook, b + 2 + 8 * chunk, 1), signs, chunk, 31);
}

KERNEL_FN chunk_bytes iq3_xxs_factors(const uint8_t *b) {
    return signs_word_factors(load32(b + 66));
}

KERNEL_FN void iq3_s_entries(const uint8_t *b, uint16_t *entries) {
    UNROLL
    for (int half = 0; half < 2; half++)
        join_entries(entries + 32 * half, load32(b + 2 + 32 * half),
                     (__m256i)(bit_masks(b + 66 + 4 * half) & 1));
}

KERNEL_FN void iq3_s_unpack(const uint8_t *b, const uint16_t *entries, chunk_bytes *codes) {
    __m256i signs = load32(b + 74);
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++)
        codes[chunk] = signed_codes(look_up_fours(iq3_s_codebook, entries + 8 * chunk, 2), signs, chunk, 15);
}

KERNEL_FN chunk_bytes iq3_s_factors(const uint8_t *b) {
    return odd_factors(load4(b + 106));
}

KERNEL_FN void iq1_s_entries(const uint8_t *b, uint16_t *entries) {
    join_entries(entries, load32(b + 2), four_fields(_mm256_cvtepu16_epi32(load16(b + 34)), 3));
}

KERNEL_FN void iq1_s_unpack(const uint8_t *b, const uint16_t *entries, chunk_bytes *codes) {
    __m256i rises = _mm256_broadcastsi128_si256(~_mm_srai_epi16(load16(b + 34), 15) & _mm_set1_epi8(2));
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++)
        codes[chunk] = (chunk_bytes)(look_up_eights(iq1_codebook, entries + 4 * chunk, 2) |
                                     _mm256_shuffle_epi8(rises, each_word(chunk)));
}

KERNEL_FN chunk_bytes iq1_s_factors(const uint8_t *b) {
    __m128i odd = _mm_srli_epi16(_mm_slli_epi16(load16(b + 34), 1), 12) | _mm_set1_epi16(1);
    return low_half(_mm_packs_epi16(odd, odd));
}

/* The nibble of each entry, in a byte. */
KERNEL_FN __m256i iq1_m_nibbles(const uint8_t *b) {
    __m256i words = _mm256_cvtepu8_epi16(load16(b + 32));
    return (words | _mm256_slli_epi16(words, 4)) & _mm256_set1_epi8(15);
}

KERNEL_FN void iq1_m_entries(const uint8_t *b, uint16_t *entries) {
    join_entries(entries, load32(b), iq1_m_nibbles(b) & _mm256_set1_epi8(7));
}

KERNEL_FN void iq1_m_unpack(const uint8_t *b, const uint16_t *entries, chunk_bytes *codes) {
    __m256i rises = (__m256i)move_bits(~iq1_m_nibbles(b), 3, 1, 1);
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++)
        codes[chunk] = (chunk_bytes)(look_up_eights(iq1_codebook, entries + 4 * chunk, 2) |
                                     for_each_weight(rises, chunk));
}

KERNEL_FN chunk_bytes iq1_m_factors(const uint8_t *b) {
    chunk_bytes each = (chunk_bytes)four_fields(_mm256_cvtepu16_epi32(load8(b + 48)), 3);
    return (each + each) | 1;
}

/* Two chunks at a time, one in each half of the vectors. */
KERNEL_FN void iq2_kl_unpack(const uint8_t *b, const uint16_t *entries, chunk_bytes *codes) {
    (void)entries;
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk += 2) {
        chunk_bytes low = nibbles(b + 6 + 8 * chunk);
        __m256i fifth = _mm256_sllv_epi64(repeat16(b + 70),
                                          _mm256_setr_epi64x(7 - chunk, 7 - chunk, 6 - chunk, 6 - chunk));
        __m256i values[2];
        UNROLL
        for (int i = 0; i < 2; i++)
            values[i] =
                _mm256_blendv_epi8((__m256i)look_up(load16(iq2_kl_codebook + 32 * i), low),
                                   (__m256i)look_up(load16(iq2_kl_codebook + 32 * i + 16), low), fifth);
        __m256i front = _mm256_unpacklo_epi8(values[0], values[1]),
                back = _mm256_unpackhi_epi8(values[0], values[1]);
        codes[chunk] = (chunk_bytes)_mm256_inserti128_si256(front, _mm256_castsi256_si128(back), 1);
        codes[chunk + 1] = (chunk_bytes)_mm256_permute2x128_si256(front, back, 0x31);
    }
}

KERNEL_FN chunk_bytes iq2_kl_factors(const uint8_t *b) {
    __m128i four = load4(b + 2);
    return six_bit_factors(_mm_unpacklo_epi32(four, _mm_srli_epi16(four, 4)) & _mm_set1_epi8(15), b);
}

#define BY_BLOCK(name) .unpack_block = name##_unpack, .factors = name##_factors
#define iq2_xxs_unpackers BY_BLOCK(iq2_xxs)
#define iq2_xs_unpackers BY_BLOCK(iq2_xs), .list_entries = iq2_xs_entries
#define iq2_s_unpackers BY_BLOCK(iq2_s), .list_entries = iq2_s_entries
#define iq3_xxs_unpackers BY_BLOCK(iq3_xxs)
#define iq3_s_unpackers BY_BLOCK(iq3_s), .list_entries = iq3_s_entries
#define iq1_s_unpackers BY_BLOCK(iq1_s), .list_entries = iq1_s_entries
#define iq1_m_unpackers BY_BLOCK(iq1_m), .list_entries = iq1_m_entries
#define iq2_kl_unpackers BY_BLOCK(iq2_kl)
