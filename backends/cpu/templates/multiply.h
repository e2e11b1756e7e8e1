/* Template: the product of block weights with many tokens. Each panel is unpacked once and met by every
 * token, a register tile at a time. */

/* One panel's part of a product. */
typedef struct {
    panel weights;
    size_t first_stretch, column;
    int blocks;
    uint32_t rows;
    bool add;
} panel_job;

/* One plane of one group of weights, times the codes at `x[t] + at`, for each token. */
KERNEL_FN void multiply_group(traits f, int tokens, vi sums[][2], const vi (*codes)[2],
                              const input_block *const *x, int at, bool centred) {
    UNROLL
    for (int step = 0; step < f.group / 4; step++) {
        vi weights[2] = {codes[step][0], codes[step][1]};
        UNROLL
        for (int t = 0; t < tokens; t++) {
            vi four = splat_word(x[t]->codes + at + 4 * step);
#if PAIRED_SUMS
            if (!step && !centred) {
                sums[t][0] = byte_products(weights[0], four);
                sums[t][1] = byte_products(weights[1], four);
                continue;
            }
#endif
            if (!step)
                sums[t][0] = sums[t][1] = splat_int(centred ? x[t]->starts[at / f.group] : 0);
            add_byte_products(sums[t], weights, four);
        }
    }
}

/* Adds one block to the results. It starts at value `at` of the tokens' input blocks `x`. */
KERNEL_FN void multiply_block(traits f, int tokens, vf results[][2], const panel *w, int block,
                              const input_block *const *x, int at) {
    const int groups = f.block / f.group, steps = f.group / 4, planes = planes_of(f);
    scaled_sum totals[TILE_TOKENS][2];
    UNROLL
    for (int t = 0; t < tokens; t++)
        totals[t][0] = totals[t][1] = (scaled_sum){0};
    PRAGMA(GCC unroll 1)
    for (int g = 0; g < groups; g++) {
        UNROLL
        for (int plane = 0; plane < planes; plane++) {
            vi sums[TILE_TOKENS][2];
            multiply_group(f, tokens, sums, w->codes + ((block * groups + g) * planes + plane) * steps, x,
                           at + g * f.group, !plane && tile_centre(f));
            UNROLL
            for (int half = 0; half < 2; half++) {
                vi subscale = groups > 1 ? w->subscales[block * groups + g][half]
                                         : as_subscale(splat_int(plane + 1 < planes ? 16 : 1));
                UNROLL
                for (int t = 0; t < tokens; t++)
                    totals[t][half] += scaled(sums[t][half], subscale);
            }
        }
    }
    vf sums[TILE_TOKENS][2];
    UNROLL
    for (int t = 0; t < tokens; t++) {
        UNROLL
        for (int half = 0; half < 2; half++)
            sums[t][half] = results[t][half] + scaled_total(totals[t][half]) *
                                                   (w->scales[block][half] * x[t]->scales[at / f.block]);
    }
    UNROLL
    for (int g = 0; g < f.offsets * groups; g++) {
        UNROLL
        for (int t = 0; t < tokens; t++) {
            UNROLL
            for (int half = 0; half < 2; half++)
                sums[t][half] += w->offsets[block * groups + g][half] * x[t]->sums[at / f.group + g];
        }
    }
    UNROLL
    for (int t = 0; t < tokens; t++) {
        results[t][0] = sums[t][0];
        results[t][1] = sums[t][1];
    }
}

KERNEL_FN void multiply_tile(traits f, int tokens, panel_job *job, const void *const *inputs,
                             float *const *outputs) {
    const int stretch_blocks = STRETCH / f.block;
    const input_block *x[TILE_TOKENS];
    vf results[TILE_TOKENS][2];
    UNROLL
    for (int t = 0; t < tokens; t++) {
        x[t] = (const input_block *)inputs[t] + job->first_stretch;
        results[t][0] = results[t][1] = (vf){0};
        __builtin_prefetch(outputs[t] + job->column);
        __builtin_prefetch(outputs[t] + job->column + PANEL_ROWS - 1);
    }
    for (int first = 0; first < job->blocks; first += stretch_blocks) {

        const int blocks = stretch_blocks == 1 ? 1 : MIN(stretch_blocks, job->blocks - first);
        PRAGMA(GCC unroll 1)
        for (int i = 0; i < blocks; i++)
            multiply_block(f, tokens, results, &job->weights, first + i, x, i * f.block);
        UNROLL
        for (int t = 0; t < tokens; t++)
            x[t]++;
    }
    for (int t = 0; t < tokens; t++)
        for (uint32_t row = 0; row < job->rows; row += LANES) {
            float *out = outputs[t] + job->column + row;
            vf result = results[t][row / LANES];
            store_up_to(out, job->add ? result + load_up_to(out, job->rows - row) : result, job->rows - row);
        }
}

/* Tiles of nearly equal size, since a tile of one or two tokens is slow. */
KERNEL_FN void multiply_panel(traits f, panel_job *job, const product *p) {
    for (uint32_t done = 0, tiles = howmany(p->tokens, TILE_TOKENS); tiles; tiles--) {
        uint32_t tokens = howmany(p->tokens - done, tiles);
        UNROLL
        for (int size = TILE_TOKENS; size; size--) {
            if (tokens == (uint32_t)size)
                multiply_tile(f, size, job, p->inputs + done, p->outputs + done);
        }
        done += tokens;
    }
}

KERNEL_FN void multiply_blocks(traits f, const product *p) {
    uint32_t depth = roundup(howmany(p->width, howmany(p->width, panel_depth(f))), STRETCH);
    panel_job job;
    for (uint32_t row = 0; row < p->rows; row += PANEL_ROWS) {
        const uint8_t *weights = p->weights + row * p->stride;
        const uint8_t *ahead =
            row + PANEL_ROWS < p->rows || !p->next ? weights + PANEL_ROWS * p->stride : p->next;
        job.rows = MIN(PANEL_ROWS, p->rows - row);
        job.column = p->column + row;
        for (uint32_t at = 0; at < p->width; at += depth) {
            size_t done = at / f.block * f.bytes;
            job.first_stretch = at / STRETCH;
            job.blocks = (int)MIN(depth, p->width - at) / f.block;
            job.add = p->add || at;
            pack_panel(f, &job.weights, weights + done, p->stride, job.rows, job.blocks,
                       ahead + done * PANEL_ROWS);
            multiply_panel(f, &job, p);
        }
    }
}
