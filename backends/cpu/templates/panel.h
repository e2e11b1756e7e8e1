/* Template: a panel, which is a few rows of block weights unpacked into the first-level cache with one row in
 * each vector lane. Tokens then need no rearranging and no padding, however few of them an expert gets. */

enum { PANEL_ROWS = 2 * LANES, PANEL_CODE_BYTES = 16384, PANEL_STEPS = PANEL_CODE_BYTES / PANEL_ROWS / 4 };

/* The last index of everything is the half of the rows. */
typedef struct {
    vi codes[PANEL_STEPS][2];         /* four weights at a step; for each chunk, its top plane first */
    vi subscales[PANEL_STEPS / 4][2]; /* for each group, in the form that add_scaled takes */
    vf offsets[PANEL_STEPS / 4][2];   /* for each group */
    vf scales[PANEL_STEPS / 8][2];    /* for each block */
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
    return PANEL_STEPS * 4 / planes_of(f) > STRETCH ? MIN(PANEL_STEPS * 4 / planes_of(f), 1024) : STRETCH;
}

KERNEL_FN vi factor_at(const vi *factors, int index) {
    return (vi)((vu)factors[index / 4] << (24 - 8 * (index % 4))) >> 24;
}

KERNEL_FN void pack_factors(traits f, panel *restrict out, const uint8_t *const rows[LANES], size_t at,
                            int block, int half) {
    const int groups = f.block / f.group;
    vf scale, offset = {0};
    vi factors[CHUNK / 4];
    chunk_bytes by_row[LANES];
    UNROLL
    for (int r = 0; r < LANES; r++) {
        scale[r] = f.scale(rows[r] + at);
        offset[r] = f.offset(rows[r] + at);
        if (groups > 1)
            by_row[r] = f.factors(rows[r] + at);
    }
    if (groups > 1)
        rows_to_lanes(factors, by_row);
    out->scales[block][half] = scale;
    UNROLL
    for (int g = 0; g < groups; g++) {
        vi subscale = groups > 1 ? factor_at(factors, g) : splat_int(1);
        if (groups > 1)
            out->subscales[block * groups + g][half] = as_subscale(subscale);
        if (!f.offsets)
            continue;
        vf total = groups > 1 ? offset * to_floats(factor_at(factors, groups + g)) : offset;
        if (tile_centre(f) != f.centre) /* gives back what the tile takes beyond the format's centre */
            total += scale * to_floats(subscale) * (float)(tile_centre(f) - f.centre);
        out->offsets[block * groups + g][half] = total;
    }
}

KERNEL_FN void pack_chunk(traits f, vi (*restrict out)[2], const uint8_t *const rows[LANES], size_t at,
                          int chunk, int half) {
    chunk_bytes by_row[LANES];
    vi steps[CHUNK / 4];
    UNROLL
    for (int r = 0; r < LANES; r++)
        by_row[r] = f.unpack(rows[r] + at, chunk);
    rows_to_lanes(steps, by_row);
    UNROLL
    for (int step = 0; step < CHUNK / 4; step++) {
        if (planes_of(f) == 2) {
            out[step][half] = (vi)((vu)steps[step] >> 4) & 0x0f0f0f0f;
            out[CHUNK / 4 + step][half] = steps[step] & 0x0f0f0f0f;
        } else {
            out[step][half] = steps[step];
        }
    }
}

/* Lanes past the last of `count` rows repeat it. Meanwhile fetches as many bytes as it reads, from `ahead`.
 */
KERNEL_FN void pack_panel(traits f, panel *restrict out, const uint8_t *weights, size_t stride,
                          uint32_t count, int blocks, const uint8_t *ahead) {
    const int chunks = f.block / CHUNK, chunk_steps = CHUNK / 4 * planes_of(f);
    for (int half = 0; half < 2; half++) {
        const uint8_t *rows[LANES];
        UNROLL
        for (uint32_t r = 0; r < LANES; r++)
            rows[r] = weights + MIN(half * LANES + r, count - 1) * stride;
        for (int block = 0; block < blocks; block++) {
            pack_factors(f, out, rows, (size_t)block * f.bytes, block, half);
            UNROLL
            for (int chunk = 0; chunk < chunks; chunk++, ahead += LANES * f.bytes / chunks) {
                UNROLL
                for (int line = 0; line < LANES * f.bytes / chunks; line += CACHE_LINE)
                    __builtin_prefetch(ahead + line, 0, 2);
                pack_chunk(f, out->codes + (block * chunks + chunk) * chunk_steps, rows,
                           (size_t)block * f.bytes, chunk, half);
            }
        }
    }
}
