/* Template: float weights, widened for OpenBLAS or multiplied directly when there are few tokens. */

enum { FLOAT_STEP = 4 * LANES, FLOAT_READ_AHEAD = 2048 };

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

KERNEL_FN void dot_floats(weight_loader *load_weights, size_t bytes, const product *p) {
    for (size_t r = 0; r < p->rows; r++)
        for (size_t t = 0; t < p->tokens; t++) {
            float *out = p->outputs[t] + p->column + r;
            float sum =
                float_row_dot(load_weights, bytes, p->weights + r * p->stride, p->inputs[t], p->width);
            *out = p->add ? *out + sum : sum;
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
