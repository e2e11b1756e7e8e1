/* Template: a panel, which is a few rows of block weights unpacked into the first-level cache with one row in
 * each vector lane. Tokens then need no rearranging and no padding, however few of them an expert gets. */

enum { PANEL_ROWS = 2 * LANES, PANEL_CODE_BYTES = 16384, PANEL_STEPS = PANEL_CODE_BYTES / PANEL_ROWS / 4 };

/* The last index of everything is the half of the rows. */
typedef struct {
    vi codes[PANEL_STEPS][2];         /* four weights at a step; for each chunk, its top plane first */
    vi subscales[PANEL_STEPS / 4][2]; /* for each group, in the form that `scaled` takes */
    vf offsets[PANEL_STEPS / 4][2];   /* for each group */
    vf scales[PANEL_STEPS / 8][2];    /* for each span */
} panel;

/* Adding up `bytes` sums, each times its own small integer. */
#if PAIRED_SUMS
typedef vi scaled_sum;
KERNEL_FN vi as_subscale(vi factor) {
    return (vi)(((vu)factor & 0xffff) | (vu)factor << 16);
}
KERNEL_FN scaled_sum scaled(vi sum, vi subscale) {
    return word_products(sum, subscale);
}
KERNEL_FN vi times_sixteen(vi subscale) {
    return (vi)((vu)subscale << 4 & 0xfff0fff0);
}
KERNEL_FN vf scaled_total(scaled_sum total) {
    return to_floats(total);
}
#else
typedef vf scaled_sum;
KERNEL_FN vi as_subscale(vi factor) {
    return (vi)to_floats(factor);
}
KERNEL_FN scaled_sum scaled(vi sum, vi subscale) {
    return to_floats(sum) * (vf)subscale;
}
KERNEL_FN vi times_sixteen(vi subscale) {
    return (vi)((vf)subscale * 16);
}
KERNEL_FN vf scaled_total(scaled_sum total) {
    return total;
}
#endif

/* How many weights of each row a panel holds: a whole number of stretches. */
KERNEL_FN uint32_t panel_depth(traits f) {
    return PANEL_STEPS * 4 / f.shape.planes > STRETCH ? MIN(PANEL_STEPS * 4 / f.shape.planes, 1024) : STRETCH;
}

KERNEL_FN vi factor_at(const vi *factors, int index) {
    return (vi)((vu)factors[index / 4] << (24 - 8 * (index % 4))) >> 24;
}

/* Of the block at `at` in each row. */
KERNEL_FN void pack_factors(traits f, panel *restrict out, const uint8_t *const rows[LANES], size_t at,
                            int block, int half) {
    const int groups = f.block / f.group, repeats = f.group / f.shape.group;
    vf scale = {0}, offset = {0};
    vi factors[CHUNK / 4];
    chunk_bytes by_row[LANES];
    UNROLL
    for (int r = 0; r < LANES; r++) {
        scale[r] = row_scale(rows[r], f.header) * f.scale(rows[r] + at);
        offset[r] = row_scale(rows[r], f.header) * f.offset(rows[r] + at);
        if (groups > 1)
            by_row[r] = f.factors(rows[r] + at);
    }
    if (groups > 1)
        rows_to_lanes(factors, by_row);
    if (!f.shape.float_subscales)
        out->scales[block][half] = scale;
    UNROLL
    for (int g = 0; g < groups; g++) {
        vi subscale = groups > 1 ? factor_at(factors, g) : splat_int(1);
        UNROLL
        for (int i = 0; i < (groups > 1) * repeats; i++)
            out->subscales[(block * groups + g) * repeats + i][half] =
                f.shape.float_subscales ? factors[g] : as_subscale(subscale);
        if (!f.offsets)
            continue;
        vf total = groups > 1 ? offset * to_floats(factor_at(factors, groups + g)) : offset;
        if (f.tile_centre != f.centre) /* gives back what the tile takes beyond the format's centre */
            total += scale * to_floats(subscale) * (float)(f.tile_centre - f.centre);
        out->offsets[block * groups + g][half] = total;
    }
}

/* One chunk's share of the bytes of LANES blocks. */
KERNEL_FN void fetch_share(traits f, const uint8_t *ahead, int chunk) {
    const int share = LANES * f.bytes / (f.block / CHUNK);
    UNROLL
    for (int line = 0; line < share; line += CACHE_LINE)
        __builtin_prefetch(ahead + chunk * share + line, 0, 2);
}

#ifdef SIGNED_TILES
KERNEL_FN void pack_chunk(traits f, panel *restrict to, const chunk_bytes by_row[LANES], int block, int chunk,
                          int half);
#else
KERNEL_FN void pack_chunk(traits f, panel *restrict to, const chunk_bytes by_row[LANES], int block, int chunk,
                          int half) {
    vi steps[CHUNK / 4],
        (*out)[2] = to->codes + (block * (f.block / CHUNK) + chunk) * (CHUNK / 4) * f.shape.planes;
    rows_to_lanes(steps, by_row);
    UNROLL
    for (int step = 0; step < CHUNK / 4; step++) {
        if (f.shape.planes == 2) {
            out[step][half] = (vi)((vu)steps[step] >> 4) & 0x0f0f0f0f;
            out[CHUNK / 4 + step][half] = steps[step] & 0x0f0f0f0f;
        } else {
            out[step][half] = steps[step];
        }
    }
}
#endif

/* Codes go from the file to the panel in registers. */
KERNEL_FN void pack_by_chunk(traits f, panel *restrict out, const uint8_t *const rows[LANES], size_t at,
                             int block, int half, const uint8_t *ahead) {
    UNROLL
    for (int chunk = 0; chunk < f.block / CHUNK; chunk++) {
        chunk_bytes by_row[LANES];
        UNROLL
        for (int r = 0; r < LANES; r++)
            by_row[r] = f.unpack_chunk(rows[r] + at, chunk);
        fetch_share(f, ahead, chunk);
        pack_chunk(f, out, by_row, block, chunk, half);
    }
}

KERNEL_FN void pack_by_block(traits f, panel *restrict out, const uint8_t *const rows[LANES], size_t at,
                             int block, int half, const uint8_t *ahead) {
    chunk_bytes codes[LANES][STRETCH / CHUNK];
    uint16_t entries[LANES][BLOCK_ENTRIES];
    if (f.list_entries) {
        NO_UNROLL
        for (int r = 0; r < LANES; r++)
            f.list_entries(rows[r] + at, entries[r]);
    }
    NO_UNROLL
    for (int r = 0; r < LANES; r++)
        f.unpack_block(rows[r] + at, entries[r], codes[r]);
    NO_UNROLL
    for (int chunk = 0; chunk < f.block / CHUNK; chunk++) {
        chunk_bytes by_row[LANES];
        UNROLL
        for (int r = 0; r < LANES; r++)
            by_row[r] = codes[r][chunk];
        fetch_share(f, ahead, chunk);
        pack_chunk(f, out, by_row, block, chunk, half);
    }
}

/* Takes `blocks` blocks from `first` in each of `count` rows; lanes past the last row repeat it. Meanwhile
 * fetches as many bytes as it reads, from `ahead`. */
KERNEL_FN void pack_panel(traits f, panel *restrict out, const uint8_t *weights, size_t stride,
                          uint32_t count, size_t first, int blocks, const uint8_t *ahead) {
    NO_UNROLL
    for (int half = 0; half < 2; half++) {
        const uint8_t *rows[LANES];
        UNROLL
        for (uint32_t r = 0; r < LANES; r++)
            rows[r] = weights + MIN(half * LANES + r, count - 1) * stride;
        for (int block = 0; block < blocks; block++, ahead += LANES * f.bytes) {
            size_t at = f.header + (first + block) * f.bytes;
            pack_factors(f, out, rows, at, block, half);
            if (f.unpack_chunk)
                pack_by_chunk(f, out, rows, at, block, half, ahead);
            else
                pack_by_block(f, out, rows, at, block, half, ahead);
        }
    }
}
