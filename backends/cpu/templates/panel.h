/* Template: a panel, which is a few rows of block weights unpacked into the first-level cache with one row in
 * each vector lane. Tokens then need no rearranging and no padding, however few of them an expert gets. */

enum { PANEL_ROWS = 2 * LANES, PANEL_CODE_BYTES = 16384, PANEL_STEPS = PANEL_CODE_BYTES / PANEL_ROWS / 4 };

/* The last index of everything is the half of the rows. */
typedef struct {
    vi codes[PANEL_STEPS][2];         /* four weights at a step, or two if they are wide */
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
KERNEL_FN vf scaled_total(scaled_sum total) {
    return total;
}
#endif

/* How many weights of each row a panel holds: a whole number of stretches. */
KERNEL_FN uint32_t panel_depth(traits f) {
    const uint32_t room = PANEL_STEPS * (f.shape.wide ? 2 : 4);
    return room > STRETCH ? MIN(room, 1024) : STRETCH;
}

KERNEL_FN vi factor_at(const vi *factors, int index) {
    return (vi)((vu)factors[index / 4] << (24 - 8 * (index % 4))) >> 24;
}

/* Of the block at `at` in each row. */
KERNEL_FN void read_factors(traits f, const uint8_t *const rows[LANES], size_t at, block_factors *out) {
    if (f.lane_factors) {
        f.lane_factors(rows, at, out);
        return;
    }
    vf scale = {0}, offset = {0};
    chunk_bytes by_row[LANES];
    UNROLL
    for (int r = 0; r < LANES; r++) {
        scale[r] = row_scale(rows[r], f.header) * f.scale(rows[r] + at);
        offset[r] = row_scale(rows[r], f.header) * f.offset(rows[r] + at);
        if (f.group < f.block)
            by_row[r] = f.factors(rows[r] + at);
    }
    out->scale = scale;
    out->offset = offset;
    if (f.group < f.block)
        rows_to_lanes(out->factors, by_row);
}

KERNEL_FN void pack_factors(traits f, panel *restrict out, const uint8_t *const rows[LANES], size_t at,
                            int block, int half) {
    const int groups = f.block / f.group, repeats = f.group / f.shape.group;
    block_factors own = {0};
    read_factors(f, rows, at, &own);
    const vf scale = own.scale, offset = own.offset;
    const vi *factors = own.factors;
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

/* Weights that will be needed later. They are asked for a little at a time all through the work, since a
 * burst would stall it. */
typedef struct {
    const uint8_t *next;
    size_t pace; /* bytes in one call of fetch_some */
} fetcher;

KERNEL_FN void fetch_some(fetcher *ahead, int most_bytes) {
    UNROLL
    for (int line = 0; line < most_bytes; line += CACHE_LINE)
        __builtin_prefetch(ahead->next + line, 0, 2);
    ahead->next += ahead->pace;
}

/* One chunk's share of the bytes of LANES blocks. */
KERNEL_FN int chunk_share(traits f) {
    return LANES * f.bytes / (f.block / CHUNK);
}

#ifdef SIGNED_TILES
KERNEL_FN void pack_chunk(traits f, panel *restrict to, const chunk_bytes by_row[LANES], int block, int chunk,
                          int half);
#else
KERNEL_FN void store_steps(traits f, panel *restrict to, const vi steps[CHUNK / 4], int block, int chunk,
                           int half) {
    const int group = block * (f.block / CHUNK) + chunk;
    UNROLL
    for (int i = 0; i < !f.shape.wide * CHUNK / 4; i++)
        to->codes[group * (CHUNK / 4) + i][half] = steps[i];
    UNROLL
    for (int i = 0; i < f.shape.wide * CHUNK / 2; i++) {
        signed_words words = alternate_bytes(steps[i / 2] ^ (int32_t)0x80808080, i % 2);
        to->codes[group * (CHUNK / 2) + i][half] =
            (vi)(f.group < f.block ? words * (signed_words)to->subscales[group][half] : words);
    }
}

KERNEL_FN void pack_chunk(traits f, panel *restrict to, const chunk_bytes by_row[LANES], int block, int chunk,
                          int half) {
    vi steps[CHUNK / 4];
    rows_to_lanes(steps, by_row);
    store_steps(f, to, steps, block, chunk, half);
}
#endif

/* Codes go from the file to the panel in registers. */
KERNEL_FN void pack_by_chunk(traits f, panel *restrict out, const uint8_t *const rows[LANES], size_t at,
                             int block, int half, fetcher *ahead) {
    UNROLL
    for (int chunk = 0; chunk < f.block / CHUNK; chunk++) {
        fetch_some(ahead, chunk_share(f));
#ifndef SIGNED_TILES
        if (f.lane_codes) {
            vi steps[CHUNK / 4];
            f.lane_codes(rows, at, chunk, steps);
            store_steps(f, out, steps, block, chunk, half);
            continue;
        }
#endif
        chunk_bytes by_row[LANES];
        UNROLL
        for (int r = 0; r < LANES; r++)
            by_row[r] = f.unpack_chunk(rows[r] + at, chunk);
        pack_chunk(f, out, by_row, block, chunk, half);
    }
}

KERNEL_FN void pack_by_block(traits f, panel *restrict out, const uint8_t *const rows[LANES], size_t at,
                             int block, int half, fetcher *ahead) {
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
        fetch_some(ahead, chunk_share(f));
        pack_chunk(f, out, by_row, block, chunk, half);
    }
}

/* Lanes past the last of `count` rows repeat it. */
KERNEL_FN void find_rows(const uint8_t *rows[LANES], const uint8_t *weights, size_t stride, uint32_t count,
                         int half) {
    UNROLL
    for (uint32_t r = 0; r < LANES; r++)
        rows[r] = weights + MIN(half * LANES + r, count - 1) * stride;
}

/* Takes `blocks` blocks from `first` in each of `count` rows, and fetches some for each chunk of each half.
 */
KERNEL_FN void pack_panel(traits f, panel *restrict out, const uint8_t *weights, size_t stride,
                          uint32_t count, size_t first, int blocks, fetcher *ahead) {
    NO_UNROLL
    for (int half = 0; half < 2; half++) {
        const uint8_t *rows[LANES];
        find_rows(rows, weights, stride, count, half);
        for (int block = 0; block < blocks; block++) {
            size_t at = f.header + (first + block) * f.bytes;
            pack_factors(f, out, rows, at, block, half);
            if (f.unpack_chunk)
                pack_by_chunk(f, out, rows, at, block, half, ahead);
            else
                pack_by_block(f, out, rows, at, block, half, ahead);
        }
    }
}
