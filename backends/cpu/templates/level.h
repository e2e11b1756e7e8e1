/* Template: all the kernels of one level, and fill_kernels to list them. The level must then define
 * block_rows_dot, which multiplies DOT_ROWS rows of block weights by one token, or one row by up to
 * DOT_TOKENS. */

/* clang-format off */
#include "templates/traits.h"
#include "templates/rows.h"
#include "templates/delta.h"
#include "templates/floats.h"
#include "templates/quantise.h"
#include "templates/panel.h"
#ifdef SIGNED_TILES
#include SIGNED_TILES
#else
#include "templates/multiply.h"
#endif
#include "templates/attend_many.h"
#include "templates/attend_one.h"
/* clang-format on */

enum { READ_AHEAD = 4096, FLOAT_DOT_TOKENS = 64, DOT_PRODUCTS = roundup(MAX(DOT_ROWS, DOT_TOKENS), 2) };

/* Product i is of row i % rows and token i / rows. */
typedef struct {
    int rows, tokens;
} dot_tile;

/* `rows` point past any headers, and it may move them and `x`. It may fetch as many bytes as it reads, from
 * `ahead`. */
KERNEL_FN void block_rows_dot(traits f, dot_tile tile, const uint8_t **rows, const input_block **x,
                              size_t width, const uint8_t *ahead, float out[DOT_PRODUCTS]);

/* Past the last row, that row repeats. */
KERNEL_FN void dot_tiles(traits f, dot_tile tile, const product *p) {
    const size_t lead = roundup(READ_AHEAD, tile.rows * p->stride), bytes = p->rows * p->stride;
    for (uint32_t first = 0; first < p->rows; first += tile.rows) {
        const uint8_t *rows[DOT_ROWS];
        const input_block *x[DOT_TOKENS];
        float results[DOT_PRODUCTS];
        UNROLL
        for (int r = 0; r < tile.rows; r++)
            rows[r] = p->weights + MIN(first + r, p->rows - 1) * p->stride + f.header;
        UNROLL
        for (int t = 0; t < tile.tokens; t++)
            x[t] = p->inputs[t];
        size_t ahead = first * p->stride + lead;
        block_rows_dot(f, tile, rows, x, p->width,
                       ahead >= bytes && p->next ? p->next + (ahead - bytes) : p->weights + ahead, results);
        UNROLL
        for (int i = 0; i < tile.rows * tile.tokens; i++) {
            uint32_t row = first + i % tile.rows;
            if (row >= p->rows)
                continue;
            float result = results[i] * row_scale(p->weights + row * p->stride, f.header);
            float *out = p->outputs[i / tile.rows] + p->column + row;
            *out = p->add ? *out + result : result;
        }
    }
}

/* For small blocks and codebooks, the panel is quicker from two tokens on, unless it is a wide one. */
KERNEL_FN int dot_tokens(traits f) {
    int worthwhile = (f.block == STRETCH && f.unpack_chunk) || f.id == FORMAT_Q8_0 || f.shape.wide ? 4 : 1;
    return MIN(worthwhile, DOT_TOKENS);
}

KERNEL_FN void dot_blocks(traits f, const product *p) {
    for (size_t at = 0; at < READ_AHEAD; at += CACHE_LINE)
        __builtin_prefetch(p->weights + at);
    UNROLL
    for (int tokens = 1; tokens <= DOT_TOKENS; tokens++)
        if (tokens <= dot_tokens(f) && p->tokens == (uint32_t)tokens)
            dot_tiles(f, (dot_tile){howmany(DOT_ROWS, tokens), tokens}, p);
}

#define BLOCK_KERNELS(name, ...)                                                  \
    static void prepare_##name(const float *x, size_t count, input_block *out) {  \
        quantise_row(name##_traits, x, count, out);                               \
    }                                                                             \
    static void multiply_##name(const product *p) {                               \
        multiply_blocks(name##_traits, panel_kernel_for(name##_shape_number), p); \
    }                                                                             \
    static void dot_##name(const product *p) {                                    \
        dot_blocks(name##_traits, p);                                             \
    }
BLOCK_FORMATS(BLOCK_KERNELS)

#define LIST_FLOAT(name, NAME, id, bytes) \
    k->formats[id] = (format_kernels){    \
        .weight_bytes = (bytes), .widen = widen_##name, .dot = dot_##name, .dot_tokens = FLOAT_DOT_TOKENS};
#define LIST_BLOCK(name, NAME, id, ...)                                                           \
    k->formats[id] =                                                                              \
        (format_kernels){.stretch_bytes = sizeof(input_block) + name##_wide * sizeof(wide_block), \
                         .prepare = prepare_##name,                                               \
                         .multiply = multiply_##name,                                             \
                         .dot = dot_##name,                                                       \
                         .dot_tokens = (uint32_t)dot_tokens(name##_traits)};

static void fill_kernels(cpu_kernels *k) {
    FLOAT_FORMATS(LIST_FLOAT)
    BLOCK_FORMATS(LIST_BLOCK)

    k->norm = norm;
    k->rotate = rotate;
    k->narrow = narrow;
    k->narrow_q8_0 = narrow_q8_0;
    k->activate = activate;
    k->combine = combine;
    k->filter = filter;
    k->scan_bytes = scan_bytes;
    k->scan = scan;
    k->finish_delta = finish_delta;
    k->attend_many_bytes = attend_many_bytes;
    k->attend_many = attend_many;
    k->attend_one_multiple = 2 * LANES;
    k->attend_one = attend_one;
}
