/* Template: activations to 8 bits, with one scale for each block of the weights that they will meet. */

KERNEL_FN void quantise_chunk(traits f, const float *x, float inverse, float scale, input_block *out,
                              int at) {
    vi codes[CHUNK / LANES];
    UNROLL
    for (int i = 0; i < CHUNK / LANES; i++)
        codes[i] = round_floats(load(x + i * LANES) * inverse);
    store_int8(out->codes + at, codes);
    UNROLL
    for (int g = 0; g < CHUNK / f.group; g++) {
        vu sum = {0};
        UNROLL
        for (int i = 0; i < f.group / LANES; i++)
            sum += (vu)codes[g * f.group / LANES + i];
        four_floats by_byte = fold_to_four(to_floats((vi)sum));
        float low = by_byte[0] + by_byte[1], high = by_byte[2] + by_byte[3];
        out->sums[at / f.group + g] = (low + high) * scale;
        if (!tile_centre(f))
            continue;
        uint32_t low_start = (uint32_t)(int64_t)low * -tile_centre(f),
                 high_start = (uint32_t)(int64_t)high * -tile_centre(f);
        out->starts[at / f.group + g] =
            (int32_t)(PAIRED_SUMS ? high_start << 16 | (low_start & 0xffff) : low_start + high_start);
    }
}

KERNEL_FN void quantise_row(traits f, const float *x, size_t count, input_block *out) {
    if (count % STRETCH)
        memset(&out[count / STRETCH], 0, sizeof *out);
    for (size_t first = 0; first < count; first += f.block) {
        vi bits = {0};
        UNROLL
        for (int i = 0; i < f.block; i += LANES)
            bits = max_ints(bits, magnitude_bits(load(x + first + i)));
        /* A NaN or infinity goes into the scale, and from there into every result. */
        float largest = largest_magnitude(bits), scale = largest / 127,
              inverse = largest > 1e-30f ? 127 / largest : 0;
        input_block *block = &out[first / STRETCH];
        int at = (int)(first % STRETCH);
        block->scales[at / f.block] = scale;
        for (int i = 0; i < f.block; i += CHUNK)
            quantise_chunk(f, x + first + i, inverse, scale, block, at + i);
    }
}
