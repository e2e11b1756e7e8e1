/* One row of block weights times one token, for both x86 levels. Memory sets its pace, so 256 bits will do.
 */

enum { READ_AHEAD = 2048 };

KERNEL_FN __m256 bytes_to_floats(__m128i eight) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(eight));
}

/* A block of 256. The centre and the offsets come off through the input's sums. */
KERNEL_FN __m256 large_block_dot(traits f, const uint8_t *b, const input_block *x) {
    const int groups = f.block / f.group;
    __m128i factors = _mm256_castsi256_si128((__m256i)f.factors(b));
    __m256i totals[2] = {0};
    /* Each half of the vector gets, as words, the subscales of that half of each chunk. */
    __m256i subscales =
        groups == 8 ? _mm256_broadcastsi128_si256(_mm_cvtepi8_epi16(factors))
                    : _mm256_cvtepi8_epi16(_mm_shuffle_epi8(
                          factors, _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15)));
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++) {
        __m256i products =
            _mm256_maddubs_epi16((__m256i)f.unpack(b, chunk), load32(x->codes + chunk * CHUNK));
        __m256i subscale =
            _mm256_shuffle_epi8(subscales, _mm256_set1_epi16((int16_t)(0x0100 + 0x0202 * chunk)));
        totals[chunk % 2] = _mm256_add_epi32(totals[chunk % 2], _mm256_madd_epi16(products, subscale));
    }
    __m256 result = _mm256_cvtepi32_ps(_mm256_add_epi32(totals[0], totals[1])) * x->scales[0];
    UNROLL
    for (int g = 0; g < (f.centre != 0) * groups; g += 8)
        result -= bytes_to_floats(g ? _mm_srli_si128(factors, 8) : factors) *
                  (_mm256_loadu_ps(x->sums + g) * (float)f.centre);
    result *= f.scale(b);
    if (f.offsets)
        result += bytes_to_floats(_mm_srli_si128(factors, 8)) * _mm256_loadu_ps(x->sums) * f.offset(b);
    return result;
}

/* A block of 32, which is chunk `chunk` of its input. */
KERNEL_FN __m256 small_block_dot(traits f, const uint8_t *b, const input_block *x, int chunk) {
    __m256i codes = (__m256i)f.unpack(b, 0), inputs = load32(x->codes + chunk * CHUNK), products;
    if (f.centre) { /* signed codes: the multiplication takes their sizes, and the inputs their signs */
        codes =
            (__m256i)(f.centre == 128 ? (chunk_bytes)codes ^ 128 : (chunk_bytes)codes - (uint8_t)f.centre);
        products = _mm256_maddubs_epi16(_mm256_abs_epi8(codes), _mm256_sign_epi8(inputs, codes));
    } else {
        products = _mm256_maddubs_epi16(codes, inputs);
    }
    __m256 result = _mm256_cvtepi32_ps(_mm256_madd_epi16(products, _mm256_set1_epi16(1))) *
                    (f.scale(b) * x->scales[chunk]);
    if (f.offsets) /* an eighth in each lane */
        result += f.offset(b) * x->sums[chunk] * (1.0f / 8);
    return result;
}

KERNEL_FN float block_row_dot(traits f, const uint8_t *row, const input_block *x, size_t width) {
    const int blocks = STRETCH / f.block;
    __m256 sums[2] = {0};
    for (; width >= STRETCH; width -= STRETCH, row += blocks * f.bytes, x++) {
        UNROLL
        for (int line = 0; line < blocks * f.bytes; line += CACHE_LINE)
            __builtin_prefetch(row + READ_AHEAD + line);
        UNROLL
        for (int i = 0; i < blocks; i++)
            sums[i % 2] +=
                blocks == 1 ? large_block_dot(f, row, x) : small_block_dot(f, row + i * f.bytes, x, i);
    }
    for (int i = 0; blocks > 1 && i < (int)width / CHUNK; i++)
        sums[0] += small_block_dot(f, row + i * f.bytes, x, i);
    __m256 both = sums[0] + sums[1];
    __m128 four = _mm256_castps256_ps128(both) + _mm256_extractf128_ps(both, 1);
    return (four[0] + four[2]) + (four[1] + four[3]);
}
