/* The product of block weights with many tokens, for both Arm levels. A panel has only eight rows, so a band
 * of several is unpacked at once, and each four tokens are gathered once for all of them. */

/* The band's codes and factors take about half of a first-level cache of 64 KiB. */
enum { BAND_PANELS = ROW_MULTIPLE / PANEL_ROWS, BAND_DEPTH = 3 * STRETCH, TILE_PAIRS = TILE_TOKENS / 2 };
enum { SHORTEST_GROUP = 16, BAND_GROUPS = BAND_DEPTH / SHORTEST_GROUP };

/* A float whose last place is 1. A small block's scale has so few bits that their product is exact. */
#define ORIGIN 0x1.8p23f

/* What a group's sums are multiplied by. In a block of 256 the sums run on through all groups, which saves
 * clearing them, so it is the group's subscale less the next one's. In a small block it is a float. */
typedef struct {
    vi scales[1 + SQUARE_SUMS][2];
    vf origins[1 + SQUARE_SUMS][2]; /* for small blocks: the scales times -ORIGIN */
} group_factors;

/* One band's part of a product. */
typedef struct {
    panel panels[BAND_PANELS];
    group_factors factors[BAND_PANELS][BAND_GROUPS];
    size_t first_stretch, column;
    int depth;
    uint32_t rows;
    bool add;
} panel_job;

/* Some tokens' inputs for one band, with a token in each lane of the scales and sums, which are floats. */
typedef struct {
    vi codes[BAND_DEPTH / 8][TILE_PAIRS];
    vi scales[BAND_DEPTH / CHUNK], sums[BAND_GROUPS];
} token_tile;

/* Sum i of a tile, whose sums go by pair of tokens and then as add_step has them. */
#define SUM(sums, i) (sums)[(i) / 4][(i) / 2 % 2][(i) % 2]
#define FACTOR(factors, i) (factors)[(i) / 2 % 2 * SQUARE_SUMS][(i) % 2]

KERNEL_FN void pack_chunk(traits f, panel *restrict to, const chunk_bytes by_row[LANES], int block, int chunk,
                          int half) {
    vi(*out)[2] = to->codes + (block * (f.block / CHUNK) + chunk) * (CHUNK / 4);
    UNROLL
    for (int step = 0; step < CHUNK / 8; step++) {
        vi pairs[2];
        UNROLL
        for (int j = 0; j < 2; j++)
            pairs[j] = ZIP(64, step % 2, side_of(centred(by_row[2 * j], CENTRE_IN_CODES(f)), step / 2),
                           side_of(centred(by_row[2 * j + 1], CENTRE_IN_CODES(f)), step / 2));
        UNROLL
        for (int j = 0; j < 2; j++)
            out[2 * step + j][half] = rows_from_pairs(j, pairs[0], pairs[1]);
    }
}

KERNEL_FN void spread_factors(tile_shape s, const panel *w, int depth, group_factors *out) {
    for (int g = 0; g < depth / s.group; g++) {
        UNROLL
        for (int half = 0; half < 2; half++) {
            vi factor = s.group == s.span ? (vi)w->scales[g][half] : w->subscales[g][half];
            if (s.span == STRETCH)
                factor = round_floats(
                    (vf)factor - ((g + 1) % (STRETCH / s.group) ? (vf)w->subscales[g + 1][half] : (vf){0}));
            UNROLL
            for (int j = 0; j <= SQUARE_SUMS; j++) {
                out[g].scales[j][half] = for_rows(j, factor);
                if (s.span == CHUNK)
                    out[g].origins[j][half] = (vf)for_rows(j, factor) * -ORIGIN;
            }
        }
    }
}

KERNEL_FN void gather_stretch(tile_shape s, token_tile *out, const input_block *const x[TILE_TOKENS],
                              int at) {
    UNROLL
    for (int first = 0; first < STRETCH; first += 16) {
        UNROLL
        for (int i = 0; i < 2 * TILE_PAIRS; i++)
            out->codes[(at + first) / 8 + i / 2][i % 2] =
                ZIP(64, i / 2, load_bytes(x[i % 2 * 2]->codes + first),
                    load_bytes(x[i % 2 * 2 + 1]->codes + first));
    }
    vi numbers[TILE_TOKENS];
    UNROLL
    for (int first = 0; first < STRETCH / s.span; first += LANES) {
        UNROLL
        for (int t = 0; t < TILE_TOKENS; t++)
            numbers[t] = (vi)load(x[t]->scales + first);
        transpose(out->scales + at / s.span + first, numbers);
    }
    UNROLL
    for (int first = 0; first < s.offsets * STRETCH / s.group; first += LANES) {
        UNROLL
        for (int t = 0; t < TILE_TOKENS; t++)
            numbers[t] = (vi)load(x[t]->sums + first);
        transpose(out->sums + at / s.group + first, numbers);
    }
}

/* Past the last token, that token repeats. */
KERNEL_FN void gather_tokens(tile_shape s, token_tile *out, const panel_job *job, const void *const *inputs,
                             uint32_t tokens) {
    NO_UNROLL
    for (int at = 0; at < job->depth; at += STRETCH) {
        const input_block *x[TILE_TOKENS];
        UNROLL
        for (uint32_t t = 0; t < TILE_TOKENS; t++)
            x[t] = (const input_block *)inputs[MIN(t, tokens - 1)] + job->first_stretch + at / STRETCH;
        gather_stretch(s, out, x, at);
    }
}

KERNEL_FN void add_group(tile_shape s, int size, vi sums[][2][2], const panel *w, const token_tile *x,
                         size_t group) {
    const vi(*rows)[2] = w->codes + group * (s.group / 4),
          (*tokens)[TILE_PAIRS] = x->codes + group * (s.group / 8);
    UNROLL
    for (int step = 0; step < s.group / 8; step++) {
        UNROLL
        for (int pair = 0; pair < howmany(size, 2); pair++)
            add_step(sums[pair], rows + 2 * step, tokens[step][pair], MIN(2, size - 2 * pair));
    }
}

/* The sums of small blocks start as the bits of ORIGIN, so they need no converting: one fused multiply-add
 * takes the origin off and scales them. */
KERNEL_FN void multiply_chunks(tile_shape s, int size, vf results[][2][2], const panel_job *job, int index,
                               const token_tile *x) {
    static const vf origin = {ORIGIN, ORIGIN, ORIGIN, ORIGIN};
    const group_factors *factors = job->factors[index];
    NO_UNROLL
    for (size_t g = 0; g < (size_t)job->depth / s.group; g++, factors++) {
        vi sums[TILE_PAIRS][2][2] = {0};
        UNROLL
        for (int i = 0; i < 2 * size; i++)
            SUM(sums, i) = (vi)load_afresh(&origin);
        add_group(s, size, sums, &job->panels[index], x, g);
        const vf scales = (vf)x->scales[g * s.group / CHUNK];
        UNROLL
        for (int i = 0; i < 2 * size; i++)
            SUM(results, i) += vfmaq_f32(load_afresh(&FACTOR(factors->origins, i)), (vf)SUM(sums, i),
                                         (vf)FACTOR(factors->scales, i)) *
                               for_tokens(i / 2 % 2, scales, i / 4);
    }
}

KERNEL_FN void multiply_stretches(tile_shape s, int size, vf results[][2][2], const panel_job *job, int index,
                                  const token_tile *x) {
    const size_t groups = STRETCH / s.group;
    const panel *w = &job->panels[index];
    NO_UNROLL
    for (size_t span = 0; span < (size_t)job->depth / STRETCH; span++) {
        vi sums[TILE_PAIRS][2][2] = {0}, totals[TILE_PAIRS][2][2] = {0};
        NO_UNROLL
        for (size_t g = span * groups; g < (span + 1) * groups; g++) {
            add_group(s, size, sums, w, x, g);
            UNROLL
            for (int i = 0; i < 2 * size; i++)
                SUM(totals, i) += SUM(sums, i) * FACTOR(job->factors[index][g].scales, i);
        }
        UNROLL
        for (int i = 0; i < 2 * size; i++)
            SUM(results, i) +=
                to_floats(SUM(totals, i)) * ((vf)for_rows(i / 2 % 2, (vi)w->scales[span][i % 2]) *
                                             for_tokens(i / 2 % 2, (vf)x->scales[span], i / 4));
    }
}

/* A last panel that is part full. */
__attribute__((noinline, cold)) static void finish_few(float *out, vf first, vf second, uint32_t rows,
                                                       bool add) {
    for (uint32_t r = 0; r < rows; r++)
        out[r] = (r < LANES ? first : second)[r % LANES] + (add ? out[r] : 0);
}

/* Writes one token's results for up to a panel of rows. */
KERNEL_FN void finish_rows(float *out, const vf results[2], uint32_t rows, bool add) {
    if (rows < PANEL_ROWS) {
        finish_few(out, results[0], results[1], rows, add);
        return;
    }
    UNROLL
    for (int half = 0; half < 2; half++, out += LANES)
        store(out, add ? results[half] + load(out) : results[half]);
}

/* Works for `size` tokens, and writes the outputs of `tokens`. */
KERNEL_FN void multiply_tile(tile_shape s, int size, uint32_t tokens, const panel_job *job, int index,
                             const token_tile *x, float *const *outputs) {
    vf results[TILE_PAIRS][2][2] = {0}, by_lane[TILE_TOKENS][2];
    if (s.span == CHUNK)
        multiply_chunks(s, size, results, job, index, x);
    else
        multiply_stretches(s, size, results, job, index, x);
    UNROLL
    for (int i = 0; i < 2 * size; i++)
        by_lane[i / 2][i % 2] =
            (vf)sums_of_token(i / 2 % 2, (vi)results[i / 4][0][i % 2], (vi)results[i / 4][1][i % 2]);
    for (int g = 0; g < s.offsets * job->depth / s.group; g++) {
        UNROLL
        for (int i = 0; i < 2 * size; i++)
            by_lane[i / 2][i % 2] += job->panels[index].offsets[g][i % 2] * ((vf)x->sums[g])[i / 2];
    }
    const uint32_t rows = job->rows - index * PANEL_ROWS;
    UNROLL
    for (uint32_t t = 0; t < (uint32_t)size; t++) {
        if (SQUARE_SUMS && t == tokens)
            break;
        finish_rows(outputs[t] + job->column + index * PANEL_ROWS, by_lane[t], rows, job->add);
    }
}

KERNEL_FN void fetch_token(const panel_job *job, const product *p, uint32_t token) {
    const char *x = (const char *)((const input_block *)p->inputs[token] + job->first_stretch);
    for (size_t at = 0; at < howmany((size_t)job->depth, STRETCH) * sizeof(input_block); at += CACHE_LINE)
        __builtin_prefetch(x + at);
    __builtin_prefetch(p->outputs[token] + job->column, 1);
    __builtin_prefetch(p->outputs[token] + job->column + job->rows - 1, 1);
}

/* Each panel's tile fetches one of the next tokens. */
KERNEL_FN void multiply_panel(tile_shape s, const panel_job *job, const product *p) {
    token_tile x;
    for (uint32_t done = 0; done < p->tokens; done += TILE_TOKENS) {
        uint32_t tokens = MIN(TILE_TOKENS, p->tokens - done);
        gather_tokens(s, &x, job, p->inputs + done, tokens);
        for (int index = 0; index < (int)howmany(job->rows, PANEL_ROWS); index++) {
            if (done + TILE_TOKENS + index < p->tokens)
                fetch_token(job, p, done + TILE_TOKENS + index);
            UNROLL
            for (int size = TILE_TOKENS; size; size -= 1 + SQUARE_SUMS)
                if (roundup(tokens, 1 + SQUARE_SUMS) == (uint32_t)size)
                    multiply_tile(s, size, tokens, job, index, &x, p->outputs + done);
        }
    }
}

#include "templates/shapes.h"

/* Meanwhile fetches as many bytes as it reads, from `ahead`. */
KERNEL_FN void pack_band(traits f, panel_job *job, const uint8_t *weights, size_t stride,
                         const uint8_t *ahead) {
    const int blocks = job->depth / f.block;
    fetcher fetching = {ahead, (size_t)chunk_share(f)};
    NO_UNROLL
    for (uint32_t i = 0; i < howmany(job->rows, PANEL_ROWS); i++) {
        pack_panel(f, &job->panels[i], weights + i * PANEL_ROWS * stride, stride,
                   MIN(PANEL_ROWS, job->rows - i * PANEL_ROWS), job->first_stretch * (STRETCH / f.block),
                   blocks, &fetching);
        spread_factors(f.shape, &job->panels[i], job->depth, job->factors[i]);
    }
}

KERNEL_FN void multiply_blocks(traits f, panel_kernel *kernel, const product *p) {
    const size_t band_bytes = ROW_MULTIPLE * p->stride;
    const uint8_t *weights = p->weights;
    _Alignas(CACHE_LINE) panel_job job;
    for (uint32_t row = 0; row < p->rows; row += ROW_MULTIPLE, weights += band_bytes) {
        const uint8_t *ahead = row + ROW_MULTIPLE < p->rows || !p->next ? weights + band_bytes : p->next;
        job.rows = MIN(ROW_MULTIPLE, p->rows - row);
        job.column = p->column + row;
        for (uint32_t at = 0; at < p->width; at += BAND_DEPTH) {
            job.first_stretch = at / STRETCH;
            job.depth = (int)MIN(BAND_DEPTH, p->width - at);
            job.add = p->add || at;
            pack_band(f, &job, weights, p->stride, ahead + (size_t)at / f.block * f.bytes * ROW_MULTIPLE);
            kernel(&job, p);
        }
    }
}
