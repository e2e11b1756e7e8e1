/* Rows of block weights times a few tokens, for both x86 levels. Memory should set its pace, so 256 bits will
 * do. A product's steps form one long chain, and the processor looks too little ahead to overlap two such
 * chains unless they are interleaved, so the products of a tile go together. Those of one row are written as
 * if each unpacked it, and the compiler does that once. */

enum { LISTED_BLOCKS = 16 };

/* The centre usually comes off through the input's sums. It comes off each code instead if two products would
 * not fit in 16 bits, or if the input has no sums. */
KERNEL_FN float centre_left(traits f) {
    return 2 * f.top * INPUT_LIMIT > INT16_MAX || f.shape.run == SHORT_RUN ? 0 : (float)f.centre;
}

/* Sums of two products. The multiplication needs one side unsigned, so centred codes take the inputs' signs,
 * and rows share the inputs' sizes. Q8_0 goes the other way round, as its -128 has no negation. */
KERNEL_FN __m256i chunk_products(traits f, chunk_bytes codes, const input_block *x, int chunk) {
    __m256i inputs = load32(x->codes + chunk * CHUNK);
    if (centre_left(f) == (float)f.centre)
        return _mm256_maddubs_epi16((__m256i)codes, inputs);
    __m256i centred = (__m256i)(f.centre == 128 ? codes ^ 128 : codes - (uint8_t)f.centre);
    __m256i plain = f.id == FORMAT_Q8_0 ? centred : inputs, other = f.id == FORMAT_Q8_0 ? inputs : centred;
    return _mm256_maddubs_epi16(_mm256_abs_epi8(plain), _mm256_sign_epi8(other, plain));
}

/* Factors `first` to `first + 7`, as floats. */
KERNEL_FN __m256 eight_factors(__m256i factors, int first) {
    __m128i half = first < 16 ? _mm256_castsi256_si128(factors) : _mm256_extracti128_si256(factors, 1);
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(first % 16 ? _mm_srli_si128(half, 8) : half));
}

/* Each half of the result holds, as words, the subscales of that half of each chunk. */
KERNEL_FN __m256i spread_subscales(traits f, __m128i factors) {
    if (f.group == CHUNK)
        return _mm256_broadcastsi128_si256(_mm_cvtepi8_epi16(factors));
    __m128i evens_then_odds = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    return _mm256_cvtepi8_epi16(_mm_shuffle_epi8(factors, evens_then_odds));
}

/* Adds what a block of 256 owes to its centre and offsets, which come off through the input's sums. */
KERNEL_FN __m256 add_constant_terms(traits f, __m256 sum, const uint8_t *b, __m256i factors,
                                    const input_block *x) {
    const int groups = f.block / f.group, first = f.offsets ? groups : 0;
    if (!f.offsets && centre_left(f) == 0)
        return sum;
    __m256 weighted = eight_factors(factors, first) * _mm256_loadu_ps(x->sums);
    if (groups > 8)
        weighted += eight_factors(factors, first + 8) * _mm256_loadu_ps(x->sums + 8);
    return f.offsets ? sum + weighted * f.offset(b) : sum - weighted * (f.scale(b) * centre_left(f));
}

/* A block of 256 from each row. `entries` are for a single row. */
KERNEL_FN void large_block_dot(traits f, dot_tile tile, __m256 *sums, const uint8_t *const *b,
                               const uint16_t *entries, const input_block *const *x) {
    const int count = tile.rows * tile.tokens;
    __m256i subscales[DOT_PRODUCTS], totals[DOT_PRODUCTS];
    chunk_bytes codes[STRETCH / CHUNK];
    UNROLL
    for (int i = 0; i < count; i++) {
        __m256i factors = (__m256i)f.factors(b[i % tile.rows]);
        subscales[i] = spread_subscales(f, _mm256_castsi256_si128(factors));
        sums[i] = add_constant_terms(f, sums[i], b[i % tile.rows], factors, x[i / tile.rows]);
    }
    if (f.unpack_block)
        f.unpack_block(b[0], entries, codes);
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++) {
        UNROLL
        for (int i = 0; i < count; i++) {
            __m256i products =
                chunk_products(f, f.unpack_block ? codes[chunk] : f.unpack_chunk(b[i % tile.rows], chunk),
                               x[i / tile.rows], chunk);
            products = _mm256_madd_epi16(products, _mm256_shuffle_epi8(subscales[i], each_word(chunk)));
            totals[i] = chunk ? _mm256_add_epi32(totals[i], products) : products;
            __asm__ volatile("" : "+x"(totals[i])); /* holds the compiler to this order */
        }
    }
    UNROLL
    for (int i = 0; i < count; i++)
        sums[i] += _mm256_cvtepi32_ps(totals[i]) * (f.scale(b[i % tile.rows]) * x[i / tile.rows]->scales[0]);
}

KERNEL_FN __m256 chunk_sums(traits f, chunk_bytes codes, const input_block *x, int chunk) {
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(chunk_products(f, codes, x, chunk), _mm256_set1_epi16(1)));
}

/* A block of 64 with float subscales, which is block `index` of its input. */
KERNEL_FN __m256 middle_block_dot(traits f, const uint8_t *b, const input_block *x, int index) {
    __m128 scales = _mm256_castps256_ps128((__m256)f.factors(b));
    __m256 result = _mm256_zextps128_ps256(scales * _mm_loadu_ps(x->sums + 4 * index) * -centre_left(f));
    __m128 both = scales * _mm_permute_ps((__m128)load8(x->scales + 2 * index), _MM_SHUFFLE(1, 1, 0, 0));
    __m256 twice = _mm256_set_m128(both, both);
    UNROLL
    for (int chunk = 0; chunk < 2; chunk++)
        result += chunk_sums(f, f.unpack_chunk(b, chunk), x, 2 * index + chunk) *
                  _mm256_permutevar_ps(
                      twice, _mm256_set_m128i(_mm_set1_epi32(2 * chunk + 1), _mm_set1_epi32(2 * chunk)));
    return result;
}

/* A block of 32, which is chunk `chunk` of its input. Each lane takes an eighth of the offset. */
KERNEL_FN __m256 small_block_dot(traits f, const uint8_t *b, const input_block *x, int chunk) {
    return chunk_sums(f, f.unpack_chunk(b, 0), x, chunk) * (f.scale(b) * x->scales[chunk]) +
           (f.offset(b) - f.scale(b) * centre_left(f)) * x->sums[chunk] * (1.0f / 8);
}

/* Two bytes from each of eight blocks. Each load starts just early enough to put them in their place. */
KERNEL_FN __m128i eight_halves(traits f, const uint8_t *b) {
    __m128i pairs[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        pairs[i] =
            _mm_blend_epi16(load16(b + 2 * i * (f.bytes - 2)), load16(b + (2 * i + 1) * (f.bytes - 2)), 0xaa);
    return _mm_blend_epi32(_mm_blend_epi32(pairs[0], pairs[1], 0x2), _mm_blend_epi32(pairs[2], pairs[3], 0x8),
                           0xc);
}

/* As mxfp4_power, of the low byte of each word: the larger of the normal and the subnormal pattern. */
KERNEL_FN __m256 eight_powers(__m128i words) {
    eight_words exponents = (eight_words)_mm256_cvtepu16_epi32(words) & 255;
    return (__m256)_mm256_max_epi32((__m256i)((exponents - 1) << 23), (__m256i)((exponents + 1) << 21));
}

/* Each of eight blocks of 32 starts with its scale, and then any offset. */
KERNEL_FN __m256 eight_scales(traits f, const uint8_t *b) {
    return f.id == FORMAT_MXFP4 ? eight_powers(eight_halves(f, b)) : _mm256_cvtph_ps(eight_halves(f, b));
}

/* What eight blocks owe to their centres or offsets. */
KERNEL_FN __m256 constant_terms(traits f, const uint8_t *b, __m256 scales, const input_block *x) {
    __m256 sums = _mm256_loadu_ps(x->sums);
    if (f.offsets)
        return _mm256_cvtph_ps(eight_halves(f, b + 2)) * sums;
    return scales * (sums * -centre_left(f));
}

KERNEL_FN void small_blocks_dot(traits f, dot_tile tile, __m256 *sums, const uint8_t *const *b,
                                const input_block *const *x) {
    const int count = tile.rows * tile.tokens;
    float both[DOT_PRODUCTS][STRETCH / CHUNK];
    UNROLL
    for (int i = 0; i < count; i++) {
        __m256 scales = eight_scales(f, b[i % tile.rows]);
        _mm256_storeu_ps(both[i], scales * _mm256_loadu_ps(x[i / tile.rows]->scales));
        if (f.offsets || centre_left(f) != 0)
            sums[i] += constant_terms(f, b[i % tile.rows], scales, x[i / tile.rows]);
    }
    __asm__("" : "+m"(both)); /* a load spreads each over a vector for less than a shuffle does */
    UNROLL
    for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++) {
        UNROLL
        for (int i = 0; i < count; i++) {
            chunk_bytes codes = f.unpack_chunk(b[i % tile.rows] + chunk * f.bytes, 0);
            sums[i] += chunk_sums(f, codes, x[i / tile.rows], chunk) * both[i][chunk];
            __asm__ volatile("" : "+x"(sums[i])); /* holds the compiler to this order */
        }
    }
}

/* Blocks that end in 16 bytes of nibbles, whose codes are so small that eight products fit in 16 bits. */
KERNEL_FN bool has_small_nibbles(traits f) {
    return f.id == FORMAT_Q4_0 || f.id == FORMAT_Q4_1 || f.id == FORMAT_MXFP4;
}

/* Sums of four products: for chunk `chunk` in the low half, and for the fourth after it in the high one. */
KERNEL_FN __m256i nibble_products(traits f, const uint8_t *b, const input_block *x, int chunk) {
    const uint8_t *codes = b + (chunk + 1) * f.bytes - 16;
    __m256i both = two_sixteens(codes, codes + 4 * f.bytes), products[2];
    UNROLL
    for (int side = 0; side < 2; side++) {
        const int8_t *inputs = x->codes + chunk * CHUNK + 16 * side;
        chunk_bytes own = move_bits(both, 4 * side, 0, 4);
        products[side] = _mm256_maddubs_epi16((__m256i)(f.id == FORMAT_MXFP4 ? fp4_codes(own) : own),
                                              two_sixteens(inputs, inputs + 4 * CHUNK));
    }
    return _mm256_add_epi16(products[0], products[1]);
}

/* Eight such blocks of each row. Their sums are gathered one to a lane, and so are scaled all at once. */
KERNEL_FN void nibble_blocks_dot(traits f, int rows, __m256 *sums, const uint8_t *const *b,
                                 const input_block *x) {
    __m256i pairs[DOT_ROWS][2];
    UNROLL
    for (int i = 0; i < 2 * rows; i++) {
        __m256i even = nibble_products(f, b[i % rows], x, i / rows * 2),
                odd = nibble_products(f, b[i % rows], x, i / rows * 2 + 1);
        __m256i eights = _mm256_add_epi16(_mm256_unpacklo_epi32(even, odd), _mm256_unpackhi_epi32(even, odd));
        pairs[i % rows][i / rows] = _mm256_madd_epi16(eights, _mm256_set1_epi16(1));
    }
    UNROLL
    for (int r = 0; r < rows; r++) {
        __m256 totals = _mm256_cvtepi32_ps(_mm256_add_epi32(_mm256_unpacklo_epi64(pairs[r][0], pairs[r][1]),
                                                            _mm256_unpackhi_epi64(pairs[r][0], pairs[r][1])));
        __m256 scales = eight_scales(f, b[r]);
        totals *= _mm256_loadu_ps(x->scales);
        sums[r] += f.offsets ? totals * scales + constant_terms(f, b[r], scales, x)
                             : (totals - _mm256_loadu_ps(x->sums) * centre_left(f)) * scales;
    }
}

/* The blocks that meet one input block. A format that unpacks whole blocks fills the registers with one row.
 */
KERNEL_FN void stretch_dot(traits f, dot_tile tile, __m256 *sums, const uint8_t *const *b,
                           uint16_t entries[DOT_ROWS][BLOCK_ENTRIES], const input_block *const *x) {
    if (f.block == STRETCH && f.unpack_chunk) {
        large_block_dot(f, tile, sums, b, NULL, x);
        return;
    }
    if (has_small_nibbles(f) && tile.tokens == 1) {
        nibble_blocks_dot(f, tile.rows, sums, b, x[0]);
        return;
    }
    if (f.block == CHUNK) {
        small_blocks_dot(f, tile, sums, b, x);
        return;
    }
    UNROLL
    for (int i = 0; i < tile.rows * tile.tokens; i++) {
        const int r = i % tile.rows, t = i / tile.rows;
        if (f.block == STRETCH) {
            large_block_dot(f, (dot_tile){1, 1}, sums + i, b + r, entries[r], x + t);

        } else {
            UNROLL
            for (int block = 0; block < STRETCH / f.block; block++)
                sums[i] += middle_block_dot(f, b[r] + block * f.bytes, x[t], block);
        }
    }
}

KERNEL_FN void list_blocks(traits f, dot_tile tile, const uint8_t *const *rows, size_t count,
                           uint16_t entries[][DOT_ROWS][BLOCK_ENTRIES]) {
    NO_UNROLL
    for (size_t i = 0; i < count; i++) {
        UNROLL
        for (int r = 0; r < tile.rows; r++)
            f.list_entries(rows[r] + i * f.bytes, entries[i][r]);
    }
}

KERNEL_FN void block_rows_dot(traits f, dot_tile tile, const uint8_t **rows, const input_block **x,
                              size_t width, const uint8_t *ahead, float out[DOT_PRODUCTS]) {
    const int blocks = STRETCH / f.block, step_bytes = tile.rows * blocks * f.bytes;
    const int count = tile.rows * tile.tokens;

    uint16_t entries[LISTED_BLOCKS][DOT_ROWS][BLOCK_ENTRIES];
    __m256 sums[DOT_PRODUCTS] = {0};
    for (size_t i = 0; width >= STRETCH; width -= STRETCH, ahead += step_bytes, i = (i + 1) % LISTED_BLOCKS) {
        UNROLL
        for (int line = 0; line < step_bytes; line += CACHE_LINE)
            __builtin_prefetch(ahead + line);
        if (f.list_entries && !i)
            list_blocks(f, tile, rows, MIN(width / STRETCH, LISTED_BLOCKS), entries);
        stretch_dot(f, tile, sums, rows, entries[i], x);
        UNROLL
        for (int r = 0; r < tile.rows; r++)
            rows[r] += blocks * f.bytes;
        UNROLL
        for (int t = 0; t < tile.tokens; t++)
            x[t]++;
    }
    NO_UNROLL
    for (int block = 0; block < (blocks > 1) * (int)width / f.block; block++, ahead += tile.rows * f.bytes) {
        __builtin_prefetch(ahead);
        UNROLL
        for (int i = 0; i < count; i++) {
            const uint8_t *b = rows[i % tile.rows] + block * f.bytes;
            sums[i] += (f.block == CHUNK ? small_block_dot(f, b, x[i / tile.rows], block)
                                         : middle_block_dot(f, b, x[i / tile.rows], block));
        }
    }
    UNROLL
    for (int i = 0; i < count; i += 2) {
        __m256 both = _mm256_unpacklo_ps(sums[i], sums[i + 1]) + _mm256_unpackhi_ps(sums[i], sums[i + 1]);
        __m128 four = _mm256_castps256_ps128(both) + _mm256_extractf128_ps(both, 1);
        _mm_storel_pi((__m64 *)(out + i), four + _mm_movehl_ps(four, four));
    }
}
