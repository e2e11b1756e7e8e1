/* Template: all the kernels of one level, and fill_kernels to list them. The level must then define
 * block_rows_dot, which multiplies DOT_ROWS rows of block weights by one token. */

/* clang-format off */
#include "templates/traits.h"
#include "templates/rows.h"
#include "templates/delta.h"
#include "templates/floats.h"
#include "templates/quantise.h"
#include "templates/panel.h"
#include "templates/multiply.h"
#include "templates/attend_many.h"
#include "templates/attend_one.h"
/* clang-format on */

enum { READ_AHEAD = 4096 };

/* `rows` point past any headers, and it may move them. It may fetch as many bytes as it reads, from `ahead`.
 */
KERNEL_FN void block_rows_dot(traits f, const uint8_t *rows[DOT_ROWS], const input_block *x, size_t width,
                              const uint8_t *ahead, float out[DOT_ROWS]);

/* Past the last row, that row repeats. */
KERNEL_FN void dot_blocks(traits f, const product *p) {
    const size_t lead = roundup(READ_AHEAD, DOT_ROWS * p->stride), bytes = p->rows * p->stride;
    for (size_t at = 0; at < READ_AHEAD; at += CACHE_LINE)
        __builtin_prefetch(p->weights + at);
    for (uint32_t first = 0; first < p->rows; first += DOT_ROWS)
        for (uint32_t t = 0; t < p->tokens; t++) {
            const uint8_t *rows[DOT_ROWS];
            float results[DOT_ROWS], *out = p->outputs[t] + p->column + first;
            UNROLL
            for (uint32_t r = 0; r < DOT_ROWS; r++)
                rows[r] = p->weights + MIN(first + r, p->rows - 1) * p->stride + f.header;
            size_t ahead = first * p->stride + lead;
            block_rows_dot(f, rows, p->inputs[t], p->width,
                           ahead >= bytes && p->next ? p->next + (ahead - bytes) : p->weights + ahead,
                           results);
            UNROLL
            for (uint32_t r = 0; r < DOT_ROWS; r++)
                if (first + r < p->rows) {
                    float result = results[r] * row_scale(p->weights + (first + r) * p->stride, f.header);
                    out[r] = p->add ? out[r] + result : result;
                }
        }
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
    k->formats[id] = (format_kernels){.weight_bytes = (bytes), .widen = widen_##name, .dot = dot_##name};
#define LIST_BLOCK(name, NAME, id, ...) \
    k->formats[id] =                    \
        (format_kernels){.prepare = prepare_##name, .multiply = multiply_##name, .dot = dot_##name};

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
