/* Template: activations to 8 bits, with one scale for each span of the weights that they will meet. */

KERNEL_FN void quantise_chunk(traits f, const float *x, float inverse, float scale, input_block *out,
                              int at) {
    vi codes[CHUNK / LANES];
    UNROLL
    for (int i = 0; i < CHUNK / LANES; i++)
        codes[i] = round_floats(load(x + i * LANES) * inverse);
    store_int8(out->codes + at, codes);
    const int run = f.shape.run;
    float total = 0;
    UNROLL
    for (int first = 0; first < CHUNK; first += run) {
        vu sum = {0};
        UNROLL
        for (int i = 0; i < run / LANES; i++)
            sum += (vu)codes[first / LANES + i];
        four_floats by_byte = fold_to_four(to_floats((vi)sum));
        float low = by_byte[0] + by_byte[1], high = by_byte[2] + by_byte[3];
        total = first % f.group ? total + (low + high) : low + high;
        if (run > SHORT_RUN && (first + run) % f.group == 0)
            out->sums[at / f.group + first / f.group] = total * scale;
        if (!f.tile_centre)
            continue;
        uint32_t low_start = (uint32_t)(int64_t)low * -f.tile_centre,
                 high_start = (uint32_t)(int64_t)high * -f.tile_centre;
        (run == SHORT_RUN ? out->short_starts : out->starts)[at / run + first / run] =
            (int32_t)(PAIRED_SUMS ? high_start << 16 | (low_start & 0xffff) : low_start + high_start);
    }
}

/* Where the wide form of a token's stretch at `at` lies: after all its input blocks. */
KERNEL_FN size_t wide_offset(size_t width, size_t at) {
    return howmany(width, STRETCH) * sizeof(input_block) + at / STRETCH * sizeof(wide_block);
}

KERNEL_FN void widen_stretch(const input_block *x, wide_block *out) {
    UNROLL
    for (size_t at = 0; at < STRETCH; at += sizeof(vi)) {
        vi codes;
        memcpy(&codes, x->codes + at, sizeof codes);
        UNROLL
        for (int odd = 0; odd < 2; odd++) {
            signed_words words = alternate_bytes(codes, odd);
            memcpy(out->words[odd] + at / 2, &words, sizeof words);
        }
    }
    memcpy(out->scales, x->scales, sizeof out->scales);
}

KERNEL_FN void quantise_row(traits f, const float *x, size_t count, input_block *out) {
    const int span = f.shape.span;
    if (count % STRETCH)
        memset(&out[count / STRETCH], 0, sizeof *out);
    for (size_t first = 0; first < count; first += span) {
        vi bits = {0};
        UNROLL
        for (int i = 0; i < span; i += LANES)
            bits = max_ints(bits, magnitude_bits(load(x + first + i)));
        /* A NaN or infinity goes into the scale, and from there into every result. */
        float largest = largest_magnitude(bits), scale = largest / INPUT_LIMIT,
              inverse = largest > 1e-30f ? INPUT_LIMIT / largest : 0;
        input_block *block = &out[first / STRETCH];
        int at = (int)(first % STRETCH);
        block->scales[at / span] = scale;
        NO_UNROLL
        for (int i = 0; i < span; i += CHUNK)
            quantise_chunk(f, x + first + i, inverse, scale, block, at + i);
    }
    for (size_t at = 0; f.shape.wide && at < count; at += STRETCH)
        widen_stretch(&out[at / STRETCH], (wide_block *)((char *)out + wide_offset(count, at)));
}
