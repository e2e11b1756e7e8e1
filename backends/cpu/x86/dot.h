/* Rows of block weights times one token, for both x86 levels. Memory should set its pace, so 256 bits will
 * do. A row's steps form one long chain, and the processor looks too little ahead to overlap two such chains
 * unless they are interleaved, so DOT_ROWS rows go together. */

enum { READ_AHEAD = 4096 };

KERNEL_FN __m256 bytes_to_floats(__m128i eight) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(eight));
}

/* Each half of the result holds, as words, the subscales of that half of each chunk. */
KERNEL_FN __m256i spread_subscales(traits f, __m128i factors) {
    if (f.group == CHUNK)
        return _mm256_broadcastsi128_si256(_mm_cvtepi8_epi16(factors));
    __m128i evens_then_odds = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    return _mm256_cvtepi8_epi16(_mm_shuffle_epi8(factors, evens_then_odds));
}

/* A block of 256 from each row. The centre and the offsets come off through the input's sums. */
KERNEL_FN void large_block_dot(traits f, __m256 sums[DOT_ROWS], const uint8_t *const b[DOT_ROWS],
                               const input_block *x) {
    __m256i subscales[DOT_ROWS], totals[DOT_ROWS];
    UNROLL
    for (int r = 0; r < DOT_ROWS; r++) {
        __m128i factors = _mm256_castsi256_si128((__m256i)f.factors(b[r]));
        subscales[r] = spread_subscales(f, factors);
        __m256 first = bytes_to_floats(factors), second = bytes_to_floats(_mm_srli_si128(factors, 8));
        if (f.offsets)
            sums[r] += second * _mm256_loadu_ps(x->sums) * f.offset(b[r]);
        if (f.centre) {
            __m256 weighted = first * _mm256_loadu_ps(x->sums);
            if (f.group < CHUNK)
                weighted += second * _mm256_loadu_ps(x->sums + 8);
            sums[r] -= weighted * (f.scale(b[r]) * (float)f.centre);
        }
    }
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++) {
        __m256i inputs = load32(x->codes + chunk * CHUNK),
                pick = _mm256_set1_epi16((int16_t)(0x0100 + 0x0202 * chunk));
        UNROLL
        for (int r = 0; r < DOT_ROWS; r++) {
            __m256i products = _mm256_maddubs_epi16((__m256i)f.unpack(b[r], chunk), inputs);
            products = _mm256_madd_epi16(products, _mm256_shuffle_epi8(subscales[r], pick));
            totals[r] = chunk ? _mm256_add_epi32(totals[r], products) : products;
            __asm__ volatile("" : "+x"(totals[r])); /* holds the compiler to this order */
        }
    }
    UNROLL
    for (int r = 0; r < DOT_ROWS; r++)
        sums[r] += _mm256_cvtepi32_ps(totals[r]) * (f.scale(b[r]) * x->scales[0]);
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

KERNEL_FN void blocks_dot(traits f, __m256 sums[DOT_ROWS], const uint8_t *b[DOT_ROWS], const input_block *x,
                          int index) {
    if (f.block == STRETCH)
        large_block_dot(f, sums, b, x);
    UNROLL
    for (int r = 0; r < DOT_ROWS; r++) {
        if (f.block == CHUNK)
            sums[r] += small_block_dot(f, b[r], x, index);
        b[r] += f.bytes;
    }
}

KERNEL_FN void block_rows_dot(traits f, const uint8_t *rows[DOT_ROWS], const input_block *x, size_t width,
                              float out[DOT_ROWS]) {
    const int blocks = STRETCH / f.block, step_bytes = DOT_ROWS * blocks * f.bytes;
    const uint8_t *ahead = rows[DOT_ROWS - 1] + READ_AHEAD;
    __m256 sums[DOT_ROWS] = {0};
    for (; width >= STRETCH; width -= STRETCH, x++, ahead += step_bytes) {
        UNROLL
        for (int line = 0; line < step_bytes; line += CACHE_LINE)
            __builtin_prefetch(ahead + line);
        UNROLL
        for (int i = 0; i < blocks; i++)
            blocks_dot(f, sums, rows, x, i);
    }
    for (int i = 0; blocks > 1 && i < (int)width / CHUNK; i++, ahead += DOT_ROWS * f.bytes) {
        __builtin_prefetch(ahead);
        blocks_dot(f, sums, rows, x, i);
    }
    UNROLL
    for (int r = 0; r < DOT_ROWS; r += 2) {
        __m256 both = _mm256_unpacklo_ps(sums[r], sums[r + 1]) + _mm256_unpackhi_ps(sums[r], sums[r + 1]);
        __m128 four = _mm256_castps256_ps128(both) + _mm256_extractf128_ps(both, 1);
        _mm_storel_pi((__m64 *)(out + r), four + _mm_movehl_ps(four, four));
    }
}
