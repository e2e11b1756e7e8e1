/* The product of BF16 weights with many tokens, by bfmmla. An activation is split into its nearest BF16 and
 * the nearest to the rest, which keeps 17 of its bits. The instruction takes those as two tokens. */

enum { BF16_ROWS = 8, BF16_TOKENS = 4, BF16_STEP = 8, BF16_DEPTH = 1024 };

/* For each four activations, their first parts and then their second. */
typedef bfloat16x8_t split_step[BF16_TOKENS][2];

KERNEL_FN bfloat16x8_t split_floats(vf x) {
    bfloat16x8_t nearest = vcvtq_low_bf16_f32(x);
    return vcvtq_high_bf16_f32(nearest, x - vcvtq_low_f32_bf16(nearest));
}

/* Past the last token, that token repeats. */
static void split_tokens(split_step *out, const void *const *inputs, uint32_t tokens, size_t first,
                         size_t depth) {
    for (uint32_t t = 0; t < BF16_TOKENS; t++) {
        const float *x = (const float *)inputs[MIN(t, tokens - 1)] + first;
        for (size_t at = 0; at < roundup(depth, BF16_STEP); at += LANES)
            out[at / BF16_STEP][t][at / LANES % 2] =
                split_floats(at < depth ? load_up_to(x + at, depth - at) : (vf){0});
    }
}

KERNEL_FN void add_bf16_step(vf sums[BF16_TOKENS][BF16_ROWS / 2], const uint8_t *const rows[BF16_ROWS],
                             size_t at, const split_step x) {
    UNROLL
    for (int i = 0; i < BF16_ROWS; i++) {
        vi pair = ZIP(64, i % 2, load_bytes(rows[i / 2 * 2] + at), load_bytes(rows[i / 2 * 2 + 1] + at));
        UNROLL
        for (int t = 0; t < BF16_TOKENS; t++)
            sums[t][i / 2] = vbfmmlaq_f32(sums[t][i / 2], x[t][i % 2], vreinterpretq_bf16_s32(pair));
    }
}

/* Past the last row, that row repeats. */
static void bf16_tile(vf out[BF16_TOKENS][2], const uint8_t *weights, size_t stride, uint32_t count,
                      const split_step *x, size_t depth) {
    const size_t step_bytes = BF16_STEP * sizeof(uint16_t), steps = depth / BF16_STEP;
    const uint8_t *rows[BF16_ROWS], *ends[BF16_ROWS];
    uint16_t padded[BF16_ROWS][BF16_STEP] = {0};
    UNROLL
    for (uint32_t r = 0; r < BF16_ROWS; r++) {
        rows[r] = weights + MIN(r, count - 1) * stride;
        ends[r] = (const uint8_t *)padded[r];
        if (depth % BF16_STEP)
            copy_few(padded[r], rows[r] + steps * step_bytes, depth % BF16_STEP * sizeof(uint16_t));
    }
    vf sums[BF16_TOKENS][BF16_ROWS / 2] = {0};
    if (depth % BF16_STEP)
        add_bf16_step(sums, ends, 0, x[steps]);
    NO_UNROLL
    for (size_t step = 0; step < steps; step++)
        add_bf16_step(sums, rows, step * step_bytes, x[step]);
    UNROLL
    for (int i = 0; i < 2 * BF16_TOKENS; i++) {
        const vf *pairs = sums[i / 2] + i % 2 * 2;
        out[i / 2][i % 2] = (vf)ZIP(64, 0, pairs[0], pairs[1]) + (vf)ZIP(64, 1, pairs[0], pairs[1]);
    }
}

static void multiply_bf16(const product *p) {
    split_step x[BF16_DEPTH / BF16_STEP];
    for (size_t at = 0; at < p->width; at += BF16_DEPTH) {
        size_t depth = MIN(BF16_DEPTH, p->width - at);
        for (uint32_t done = 0; done < p->tokens; done += BF16_TOKENS) {
            uint32_t tokens = MIN(BF16_TOKENS, p->tokens - done);
            split_tokens(x, p->inputs + done, tokens, at, depth);
            for (uint32_t row = 0; row < p->rows; row += BF16_ROWS) {
                vf results[BF16_TOKENS][2];
                bf16_tile(results, p->weights + row * p->stride + at * sizeof(uint16_t), p->stride,
                          p->rows - row, x, depth);
                for (uint32_t t = 0; t < tokens; t++)
                    finish_rows(p->outputs[done + t] + p->column + row, results[t], p->rows - row,
                                p->add || at);
            }
        }
    }
}
