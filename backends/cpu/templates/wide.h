/* Template: a tile for codes that fill a byte, where paired sums would saturate. The panel and the inputs
 * hold the same codes as 16-bit numbers, the panel's times their subscales. Each step of four weights becomes
 * two: its even bytes, then its odd ones. */

KERNEL_FN void add_wide_chunk(int tokens, vi sums[][2], const vi (*words)[2], const wide_block *const *x,
                              size_t at, bool first) {
    UNROLL
    for (int i = 0; i < CHUNK / 2; i++) {
        vi both[2] = {words[i][0], words[i][1]};
        UNROLL
        for (int t = 0; t < tokens; t++) {
            vi pair = splat_word(x[t]->words[i % 2] + at / 2 + i / 2 * 2);
            if (i || !first) {
                add_word_products(sums[t], both, pair);
            } else {
                sums[t][0] = word_products(both[0], pair);
                sums[t][1] = word_products(both[1], pair);
            }
        }
    }
}

/* Adds one span to the results. It starts at value `at` of the tokens' blocks `x`. */
KERNEL_FN void multiply_wide_span(tile_shape s, int tokens, vf results[][2], const panel *w, size_t span,
                                  const wide_block *const *x, size_t at, tile_fetcher *ahead) {
    vi sums[TILE_TOKENS][2] = {0};
    NO_UNROLL
    for (size_t i = 0; i < (size_t)s.span; i += CHUNK) {
        fetch_for_group(s, tokens, ahead);
        add_wide_chunk(tokens, sums, w->codes + (span * s.span + i) / 2, x, at + i, s.span == CHUNK);
    }
    UNROLL
    for (int t = 0; t < tokens; t++) {
        float scale = x[t]->scales[at / s.span];
        UNROLL
        for (int half = 0; half < 2; half++) {
            results[t][half] += to_floats(sums[t][half]) * (w->scales[span][half] * scale);
            /* The sums need the registers, and left to itself the compiler spills those instead. */
            __asm__ volatile("" : "+m"(results[t][half]));
        }
    }
}

KERNEL_FN void multiply_wide(tile_shape s, int tokens, vf results[][2], const panel_job *job,
                             const void *const *inputs, tile_fetcher *ahead) {
    const wide_block *x[TILE_TOKENS];
    UNROLL
    for (int t = 0; t < tokens; t++)
        x[t] = (const wide_block *)((const char *)inputs[t] + job->input_offset);
    for (size_t first = 0; first < (size_t)job->depth; first += STRETCH) {
        const size_t end = MIN(STRETCH, job->depth - first);
        NO_UNROLL
        for (size_t at = 0; at < end; at += s.span)
            multiply_wide_span(s, tokens, results, &job->weights, (first + at) / s.span, x, at, ahead);
        UNROLL
        for (int t = 0; t < tokens; t++)
            x[t]++;
    }
}
