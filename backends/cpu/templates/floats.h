/* Template: float weights, widened for OpenBLAS or multiplied directly when there are few tokens. */

enum { FLOAT_STEP = 4 * LANES, FLOAT_READ_AHEAD = 2048, FLOAT_ROWS = 3, FLOAT_TOKENS = 4 };

KERNEL_FN vf load_f32(const uint8_t *weights, size_t count) {
    return load_up_to((const float *)weights, count);
}

KERNEL_FN vf load_f16(const uint8_t *weights, size_t count) {
    return load_halves_up_to((const uint16_t *)weights, count);
}

KERNEL_FN vf load_bf16(const uint8_t *weights, size_t count) {
    uint16_t halves[LANES] = {0};
    uint32_t bits[LANES];
    memcpy(halves, weights, MIN(count, LANES) * sizeof *halves);
    for (int i = 0; i < LANES; i++)
        bits[i] = (uint32_t)halves[i] << 16;
    return load((const float *)bits);
}

typedef vf weight_loader(const uint8_t *weights, size_t count);

KERNEL_FN void widen_row(weight_loader *load_weights, size_t bytes, const uint8_t *row, float *out,
                         size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store(out + i, load_weights(row + i * bytes, LANES));
    if (i < count)
        store_up_to(out + i, load_weights(row + i * bytes, count - i), count - i);
}

KERNEL_FN float float_row_dot(weight_loader *load_weights, size_t bytes, const uint8_t *row, const float *x,
                              size_t width) {
    vf sums[4] = {0};
    size_t i = 0;
    for (; i + FLOAT_STEP <= width; i += FLOAT_STEP) {
        UNROLL
        for (size_t line = 0; line < FLOAT_STEP * bytes; line += CACHE_LINE)
            __builtin_prefetch(row + i * bytes + line + FLOAT_READ_AHEAD);
        UNROLL
        for (size_t j = 0; j < 4; j++)
            sums[j] += load_weights(row + (i + j * LANES) * bytes, LANES) * load(x + i + j * LANES);
    }
    for (; i < width; i += LANES)
        sums[0] += load_weights(row + i * bytes, width - i) * load_up_to(x + i, width - i);
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

KERNEL_FN void finish_float(const product *p, size_t row, size_t token, float sum) {
    float *out = p->outputs[token] + p->column + row;
    *out = p->add ? *out + sum : sum;
}

KERNEL_FN void add_float_step(weight_loader *load_weights, size_t bytes, int tokens, vf sums[][FLOAT_ROWS],
                              const uint8_t *const *rows, const float *const *x, size_t at, size_t count) {
    vf weights[FLOAT_ROWS];
    UNROLL
    for (int r = 0; r < FLOAT_ROWS; r++)
        weights[r] = load_weights(rows[r] + at * bytes, count);
    UNROLL
    for (int t = 0; t < tokens; t++) {
        vf input = load_up_to(x[t] + at, count);
        UNROLL
        for (int r = 0; r < FLOAT_ROWS; r++)
            sums[t][r] += weights[r] * input;
    }
}

/* Past the last row, that row repeats. Fetches `pace` bytes from `ahead` at each step. */
KERNEL_FN void float_tile(weight_loader *load_weights, size_t bytes, int tokens, const product *p, size_t row,
                          size_t token, const uint8_t *ahead, size_t pace) {
    const uint8_t *rows[FLOAT_ROWS];
    const float *x[FLOAT_TOKENS];
    vf sums[FLOAT_TOKENS][FLOAT_ROWS] = {0}, ends[FLOAT_TOKENS][FLOAT_ROWS] = {0};
    const size_t whole = p->width / LANES * LANES;
    UNROLL
    for (int r = 0; r < FLOAT_ROWS; r++)
        rows[r] = p->weights + MIN(row + r, p->rows - 1) * p->stride;
    UNROLL
    for (int t = 0; t < tokens; t++)
        x[t] = p->inputs[token + t];
    if (whole < p->width)
        add_float_step(load_weights, bytes, tokens, ends, rows, x, whole, p->width - whole);
    for (size_t at = 0; at < whole; at += LANES, ahead += pace) {
        UNROLL
        for (size_t line = 0; line < FLOAT_ROWS * LANES * bytes; line += CACHE_LINE)
            __builtin_prefetch(ahead + line, 0, 2);
        add_float_step(load_weights, bytes, tokens, sums, rows, x, at, LANES);
    }
    UNROLL
    for (int i = 0; i < tokens * FLOAT_ROWS; i++) {
        const int t = i / FLOAT_ROWS, r = i % FLOAT_ROWS;
        if (row + r < p->rows)
            finish_float(p, row + r, token + t, sum_lanes(sums[t][r] + ends[t][r]));
    }
}

/* The tiles of some rows are of nearly equal size, and share the fetching of the next rows. */
KERNEL_FN void dot_floats(weight_loader *load_weights, size_t bytes, const product *p) {
    for (size_t row = 0; p->tokens == 1 && row < p->rows; row++)
        finish_float(
            p, row, 0,
            float_row_dot(load_weights, bytes, p->weights + row * p->stride, p->inputs[0], p->width));
    const size_t all = howmany(p->tokens, FLOAT_TOKENS), pace = howmany(FLOAT_ROWS * LANES * bytes, all);
    for (size_t row = 0; p->tokens > 1 && row < p->rows; row += FLOAT_ROWS) {
        const uint8_t *ahead = p->weights + (row + FLOAT_ROWS) * p->stride;
        for (size_t done = 0, tiles = all; tiles; tiles--, ahead += pace * (p->width / LANES)) {
            size_t tokens = howmany(p->tokens - done, tiles);
            UNROLL
            for (int size = 2; size <= FLOAT_TOKENS; size++)
                if (tokens == (size_t)size)
                    float_tile(load_weights, bytes, size, p, row, done, ahead, pace);
            done += tokens;
        }
    }
}

#define FLOAT_KERNELS(name, NAME, id, bytes)                              \
    static void widen_##name(const void *row, float *out, size_t count) { \
        widen_row(load_##name, bytes, row, out, count);                   \
    }                                                                     \
    static void dot_##name(const product *p) {                            \
        dot_floats(load_##name, bytes, p);                                \
    }
FLOAT_FORMATS(FLOAT_KERNELS)
