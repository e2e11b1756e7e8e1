/* Template: the product of block weights with many tokens. Each panel is unpacked once and met by every
 * token, a register tile at a time. */

/* One panel's part of a product. */
typedef struct {
    panel weights;
    size_t input_offset, column;
    int depth;
    fetcher ahead; /* its pace is for each group of each tile */
    uint32_t rows;
    bool add;
} panel_job;

/* The most that a tile fetches during one group. Short runs leave no instructions to spare, and their formats
 * unpack slowly enough to fetch everything meanwhile. */
KERNEL_FN int group_fetch(tile_shape s) {
    return s.run == SHORT_RUN ? 0 : LANES * s.group * (1 + s.wide);
}

/* What a tile fetches as it goes. With few tokens that is much of the next panel's weights. With many, the
 * weights can come slowly, but the next tile's inputs are far off in the caches. */
enum { MANY_TOKENS = 96 };
typedef struct {
    fetcher weights;
    const void *const *inputs; /* NULL for few tokens */
    size_t offset;
} tile_fetcher;

KERNEL_FN void fetch_for_group(tile_shape s, int tokens, tile_fetcher *ahead) {
    if (s.group == CHUNK)                  /* for a shorter group, fetching inputs costs more than it saves */
        __asm__("" : "+r"(ahead->inputs)); /* or the compiler would keep each one's address in a register */
    if (s.group < CHUNK || !ahead->inputs) {
        fetch_some(&ahead->weights, group_fetch(s));
        return;
    }
    fetch_some(&ahead->weights, CACHE_LINE);
    UNROLL
    for (int t = 0; t < tokens; t++)
        __builtin_prefetch((const char *)ahead->inputs[t] + ahead->offset);
    ahead->offset += (s.wide ? sizeof(wide_block) : sizeof(input_block)) * s.group / STRETCH;
}

/* One run of weights, times the codes at `x[t] + at`, for each token. */
KERNEL_FN void multiply_run(tile_shape s, int tokens, vi sums[][2], const vi (*codes)[2],
                            const input_block *const *x, int at) {
    UNROLL
    for (int step = 0; step < s.run / 4; step++) {
        vi weights[2] = {codes[step][0], codes[step][1]};
        UNROLL
        for (int t = 0; t < tokens; t++) {
            vi four = splat_word(x[t]->codes + at + 4 * step);
#if PAIRED_SUMS
            if (!step && !s.centred) {
                sums[t][0] = byte_products(weights[0], four);
                sums[t][1] = byte_products(weights[1], four);
                continue;
            }
#endif
            if (!step)
                sums[t][0] = sums[t][1] = splat_int(
                    s.centred ? (s.run == SHORT_RUN ? x[t]->short_starts : x[t]->starts)[at / s.run] : 0);
            add_byte_products(sums[t], weights, four);
        }
    }
}

/* A total under float subscales holds the bits of floats. */
KERNEL_FN scaled_sum add_scaled(tile_shape s, scaled_sum total, vi sum, vi subscale) {
    if (s.float_subscales)
        return (scaled_sum)((vf)total + scaled_total(scaled(sum, as_subscale(splat_int(1)))) * (vf)subscale);
    return total + scaled(sum, subscale);
}

/* Adds one group of the panel to the totals. */
KERNEL_FN void multiply_group(tile_shape s, int tokens, scaled_sum totals[][2], const panel *w, int group,
                              const input_block *const *x, int at, tile_fetcher *ahead) {
    const int parts = s.group / s.run;
    fetch_for_group(s, tokens, ahead);
    UNROLL
    for (int part = 0; part < parts; part++) {
        vi sums[TILE_TOKENS][2];
        multiply_run(s, tokens, sums, w->codes + (group * parts + part) * (s.run / 4), x, at + part * s.run);
        UNROLL
        for (int half = 0; half < 2; half++) {
            vi subscale = s.group < s.span ? w->subscales[group][half] : as_subscale(splat_int(1));
            UNROLL
            for (int t = 0; t < tokens; t++) {
                totals[t][half] = add_scaled(s, totals[t][half], sums[t][half], subscale);
                /* The sums need the registers, and left to itself the compiler spills those instead. */
                if (PAIRED_SUMS && tokens + 1 >= TILE_TOKENS && s.span == STRETCH && s.run == s.group)
                    __asm__ volatile("" : "+m"(totals[t][half]));
            }
        }
    }
}

/* Adds one span to the results. It starts at value `at` of the tokens' input blocks `x`. */
KERNEL_FN void multiply_span(tile_shape s, int tokens, vf results[][2], const panel *w, int span,
                             const input_block *const *x, int at, tile_fetcher *ahead) {
    const int groups = s.span / s.group;
    scaled_sum totals[TILE_TOKENS][2];
    UNROLL
    for (int t = 0; t < tokens; t++)
        totals[t][0] = totals[t][1] = (scaled_sum){0};
    if (s.span == CHUNK) {
        UNROLL
        for (int g = 0; g < groups; g++)
            multiply_group(s, tokens, totals, w, span * groups + g, x, at + g * s.group, ahead);
    } else {
        NO_UNROLL
        for (int g = 0; g < groups; g++)
            multiply_group(s, tokens, totals, w, span * groups + g, x, at + g * s.group, ahead);
    }
    vf sums[TILE_TOKENS][2];
    UNROLL
    for (int t = 0; t < tokens; t++) {
        float scale = x[t]->scales[at / s.span];
        UNROLL
        for (int half = 0; half < 2; half++)
            sums[t][half] = s.float_subscales ? results[t][half] + (vf)totals[t][half] * scale
                                              : results[t][half] + scaled_total(totals[t][half]) *
                                                                       (w->scales[span][half] * scale);
    }
    UNROLL
    for (int g = 0; g < s.offsets * groups; g++) {
        UNROLL
        for (int t = 0; t < tokens; t++) {
            UNROLL
            for (int half = 0; half < 2; half++)
                sums[t][half] += w->offsets[span * groups + g][half] * x[t]->sums[at / s.group + g];
        }
    }
    UNROLL
    for (int t = 0; t < tokens; t++) {
        results[t][0] = sums[t][0];
        results[t][1] = sums[t][1];
    }
}

KERNEL_FN void multiply_spans(tile_shape s, int tokens, vf results[][2], const panel_job *job,
                              const void *const *inputs, tile_fetcher *ahead) {
    const int stretch_spans = STRETCH / s.span, all = job->depth / s.span;
    const input_block *x[TILE_TOKENS];
    UNROLL
    for (int t = 0; t < tokens; t++)
        x[t] = (const input_block *)((const char *)inputs[t] + job->input_offset);
    for (int first = 0; first < all; first += stretch_spans) {
        const int spans = stretch_spans == 1 ? 1 : MIN(stretch_spans, all - first);
        NO_UNROLL
        for (int i = 0; i < spans; i++)
            multiply_span(s, tokens, results, &job->weights, first + i, x, i * s.span, ahead);
        UNROLL
        for (int t = 0; t < tokens; t++)
            x[t]++;
    }
}

#include "templates/wide.h"

KERNEL_FN void multiply_tile(tile_shape s, int tokens, const panel_job *job, const void *const *inputs,
                             float *const *outputs, tile_fetcher *ahead) {
    vf results[TILE_TOKENS][2];
    UNROLL
    for (int t = 0; t < tokens; t++) {
        results[t][0] = results[t][1] = (vf){0};
        __builtin_prefetch(outputs[t] + job->column);
        __builtin_prefetch(outputs[t] + job->column + PANEL_ROWS - 1);
    }
    if (s.wide)
        multiply_wide(s, tokens, results, job, inputs, ahead);
    else
        multiply_spans(s, tokens, results, job, inputs, ahead);
    for (int t = 0; t < tokens; t++)
        for (uint32_t row = 0; row < job->rows; row += LANES) {
            float *out = outputs[t] + job->column + row;
            vf result = results[t][row / LANES];
            store_up_to(out, job->add ? result + load_up_to(out, job->rows - row) : result, job->rows - row);
        }
}

/* Tiles of nearly equal size, since a tile of one or two tokens is slow. */
KERNEL_FN void multiply_panel(tile_shape s, const panel_job *job, const product *p) {
    tile_fetcher ahead = {job->ahead, NULL, 0};
    for (uint32_t done = 0, tiles = howmany(p->tokens, TILE_TOKENS); tiles; tiles--) {
        uint32_t tokens = howmany(p->tokens - done, tiles);
        if (p->tokens >= MANY_TOKENS)
            ahead.inputs = p->inputs + MIN(done + tokens, p->tokens - tokens);
        ahead.offset = job->input_offset;
        UNROLL
        for (int size = TILE_TOKENS; size; size--) {
            if (tokens == (uint32_t)size)
                multiply_tile(s, size, job, p->inputs + done, p->outputs + done, &ahead);
        }
        done += tokens;
    }
}

#include "templates/shapes.h"

/* The next panel's weights are fetched at an even rate through unpacking, which takes about as long as
 * PACK_TOKENS tokens, and the tiles. Returns the paces of the two. */
KERNEL_FN void share_fetching(traits f, uint32_t tokens, size_t *packing, size_t *tile) {
    enum { PACK_TOKENS = 2 };
    const size_t turns = howmany(tokens, TILE_TOKENS) * (CHUNK / f.shape.group), bytes = chunk_share(f);
    *tile = MIN(howmany(2 * bytes * tokens / (tokens + PACK_TOKENS), turns), (size_t)group_fetch(f.shape));
    *packing = bytes - MIN(bytes, *tile * turns / 2);
}

KERNEL_FN void multiply_blocks(traits f, panel_kernel *kernel, const product *p) {
    uint32_t depth = roundup(howmany(p->width, howmany(p->width, panel_depth(f))), STRETCH);
    _Alignas(CACHE_LINE) panel_job job;
    fetcher ahead;
    share_fetching(f, p->tokens, &ahead.pace, &job.ahead.pace);
    for (uint32_t row = 0; row < p->rows; row += PANEL_ROWS) {
        const uint8_t *weights = p->weights + row * p->stride;
        const uint8_t *next =
            row + PANEL_ROWS < p->rows || !p->next ? weights + PANEL_ROWS * p->stride : p->next;
        job.rows = MIN(PANEL_ROWS, p->rows - row);
        job.column = p->column + row;
        for (uint32_t at = 0; at < p->width; at += depth) {
            size_t first = at / f.block;
            job.depth = (int)MIN(depth, p->width - at);
            job.input_offset = f.shape.wide ? wide_offset(p->width, at) : at / STRETCH * sizeof(input_block);

            job.add = p->add || at;
            ahead.next = next + first * f.bytes * PANEL_ROWS;
            pack_panel(f, &job.weights, weights, p->stride, job.rows, first, job.depth / f.block, &ahead);
            job.ahead.next = ahead.next;
            kernel(&job, p);
        }
    }
}
