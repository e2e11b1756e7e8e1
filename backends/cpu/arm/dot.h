/* Rows of block weights times a few tokens, for both Arm levels. Multiplying a vector of sums by its scale
 * costs as much as two sdot, so the sums of four groups are first gathered into one vector. The products of
 * one row are written as if each unpacked it, and the compiler does that once. */

/* The sums of groups 4 * four onwards of an input block, with the chunks that hold their codes. Codes that
 * fit a signed byte are multiplied as they are, and their centre comes off through the input's `starts`. */
KERNEL_FN vi four_sums(traits f, const chunk_bytes *codes, const input_block *x, size_t four) {
    static const vf zero;
    const int sides = f.group / 16, taken = f.top > INT8_MAX ? CENTRE_IN_CODES(f) : 0;
    vi sums[4];
    UNROLL
    for (int i = 0; i < 4 * sides; i++)
        sums[i / sides] = vdotq_s32(i % sides ? sums[i / sides] : (vi)load_afresh(&zero),
                                    (int8x16_t)side_of(centred(codes[i / 2], taken), i % 2),
                                    vld1q_s8(x->codes + 4 * four * f.group + 16 * i));
    vi all = vpaddq_s32(vpaddq_s32(sums[0], sums[1]), vpaddq_s32(sums[2], sums[3]));
    return taken == CENTRE_IN_CODES(f) ? all : all + load_bytes(x->starts + 4 * four);
}

/* Factors 4 * four onwards. */
KERNEL_FN vi four_factors(chunk_bytes factors, int four) {
    int8x16_t bytes = (int8x16_t)side_of(factors, four / 4);
    int16x8_t words = four / 2 % 2 ? vmovl_high_s8(bytes) : vmovl_s8(vget_low_s8(bytes));
    return four % 2 ? vmovl_high_s16(words) : vmovl_s16(vget_low_s16(words));
}

/* A block of 256 from one row, with each token. */
KERNEL_FN void large_block_dot(traits f, int tokens, vf *results, const uint8_t *b,
                               const input_block *const *x) {
    const int fours = STRETCH / f.group / 4, chunks = f.group / 8;
    const chunk_bytes factors = f.factors(b);
    chunk_bytes codes[STRETCH / CHUNK];
    vi totals[DOT_TOKENS] = {0};
    if (f.unpack_block)
        f.unpack_block(b, NULL, codes);
    UNROLL
    for (int four = 0; four < fours; four++) {
        UNROLL
        for (int chunk = four * chunks; chunk < (four + 1) * chunks; chunk++)
            if (f.unpack_chunk)
                codes[chunk] = f.unpack_chunk(b, chunk);
        UNROLL
        for (int t = 0; t < tokens; t++)
            totals[t] += four_sums(f, codes + four * chunks, x[t], four) * four_factors(factors, four);
    }
    UNROLL
    for (int t = 0; t < tokens; t++) {
        results[t] += to_floats(totals[t]) * (f.scale(b) * x[t]->scales[0]);
        if (!f.offsets)
            continue;
        vf offsets = to_floats(four_factors(factors, fours)) * load(x[t]->sums);
        UNROLL
        for (int four = 1; four < fours; four++)
            offsets += to_floats(four_factors(factors, fours + four)) * load(x[t]->sums + 4 * four);
        results[t] += offsets * f.offset(b);
    }
}

/* Two bytes from each of four blocks, of which those past `last` repeat it. */
KERNEL_FN uint16x4_t four_words(traits f, const uint8_t *b, size_t last) {
    uint64_t words = 0;
    UNROLL
    for (size_t i = 0; i < 4; i++)
        words |= little_endian(b + MIN(i, last) * f.bytes, 2) << 16 * i;
    return vcreate_u16(words);
}

/* Blocks of 32 start with their scale, and then any offset. MXFP4's is as mxfp4_power has it: the larger of
 * the normal and the subnormal pattern. */
KERNEL_FN vf four_scales(traits f, const uint8_t *b, size_t last) {
    if (f.id != FORMAT_MXFP4)
        return vcvt_f32_f16(vreinterpret_f16_u16(four_words(f, b, last)));
    vu exponents = vmovl_u16(four_words(f, b, last) & 255);
    return (vf)max_ints((vi)((exponents - 1) << 23), (vi)((exponents + 1) << 21));
}

/* Four groups from one row, with each token: a block of 64, or four of 32. Blocks past `last` repeat it, and
 * meet the zeros that fill an input block. */
KERNEL_FN void small_blocks_dot(traits f, int tokens, vf *results, const uint8_t *b, size_t last,
                                const input_block *const *x, size_t four) {
    chunk_bytes codes[4];
    UNROLL
    for (int i = 0; i < f.group / 8; i++)
        codes[i] =
            f.block == CHUNK ? f.unpack_chunk(b + MIN((size_t)i, last) * f.bytes, 0) : f.unpack_chunk(b, i);
    vf scales = f.block == CHUNK ? four_scales(f, b, last) : (vf)side_of(f.factors(b), 0);
    UNROLL
    for (int t = 0; t < tokens; t++) {
        vf input_scales = load(x[t]->scales + four * f.group / 8);
        if (f.block != CHUNK)
            input_scales = vzip1q_f32(input_scales, input_scales);
        results[t] += to_floats(four_sums(f, codes, x[t], four)) * (scales * input_scales);
        if (f.offsets)
            results[t] += four_scales(f, b + 2, last) * load(x[t]->sums + 4 * four);
    }
}

/* `count` weights of each row, which all meet one input block. */
KERNEL_FN void small_rows_dot(traits f, dot_tile tile, vf results[][DOT_TOKENS], const uint8_t *const *rows,
                              const input_block *const *x, size_t count) {
    const size_t blocks = 4 * f.group / f.block;
    NO_UNROLL
    for (size_t four = 0; four < howmany(count, 4 * f.group); four++) {
        UNROLL
        for (int r = 0; r < tile.rows; r++)
            small_blocks_dot(f, tile.tokens, results[r], rows[r] + four * blocks * f.bytes,
                             count == STRETCH ? blocks : count / f.block - four * blocks - 1, x, four);
    }
}

KERNEL_FN void block_rows_dot(traits f, dot_tile tile, const uint8_t **rows, const input_block **x,
                              size_t width, const uint8_t *ahead, float out[DOT_PRODUCTS]) {
    const int stretch_bytes = STRETCH / f.block * f.bytes;
    vf results[DOT_ROWS][DOT_TOKENS] = {0};
    for (size_t left = width / STRETCH; left; left--) {
        UNROLL
        for (int line = 0; line < tile.rows * stretch_bytes; line += CACHE_LINE)
            __builtin_prefetch(ahead + line);
        ahead += tile.rows * stretch_bytes;
        if (f.block < STRETCH)
            small_rows_dot(f, tile, results, rows, x, STRETCH);
        UNROLL
        for (int r = 0; r < tile.rows; rows[r++] += stretch_bytes)
            if (f.block == STRETCH)
                large_block_dot(f, tile.tokens, results[r], rows[r], x);
        UNROLL
        for (int t = 0; t < tile.tokens; t++)
            x[t]++;
    }
    if (f.block < STRETCH)
        small_rows_dot(f, tile, results, rows, x, width % STRETCH);
    UNROLL
    for (int i = 0; i < tile.rows * tile.tokens; i++)
        out[i] = vaddvq_f32(results[i % tile.rows][i / tile.rows]);
}
