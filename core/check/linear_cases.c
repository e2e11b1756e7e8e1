/* The cases of linear: every token count in every style of input, then a few that are large in one direction.
 */
#include "check/products.h"

#include <stdlib.h>

typedef struct {
    uint32_t width, rows, tokens, projections;
    input_style style;
} linear_case;

static const uint32_t token_counts[] = {1,  1,  1,  2,  3,  4,  5,  6,  7,  8,  9,
                                        10, 11, 12, 13, 16, 17, 24, 32, 33, 48, 67};

static const linear_case large[] = {{32, 33, 600, 2, INPUTS_EXACT},   {96, 17, 130, 4, INPUTS_REAL},
                                    {64, 1100, 1, 1, INPUTS_EXACT},   {64, 530, 19, 1, INPUTS_EXACT},
                                    {14336, 7, 1, 1, INPUTS_EXACT},   {14336, 7, 18, 1, INPUTS_EXACT},
                                    {14336, 3, 3, 1, INPUTS_EXTREME}, {14336, 3, 17, 1, INPUTS_EXTREME}};

enum { SWEPT = COUNT_OF(token_counts) * INPUT_STYLES, MOST_PRODUCTS = 3000000 };

static linear_case choose(trial *t, size_t index, uint32_t block) {
    if (index >= SWEPT)
        return large[index - SWEPT];
    linear_case c = {.tokens = token_counts[index / INPUT_STYLES], .style = index % INPUT_STYLES};
    c.projections = t->format ? TRIAL_PICK(t, 1, 1, 1, 2, 3, 4) : TRIAL_PICK(t, 2, 3, 4);
    do {
        c.width = TRIAL_PICK(t, 1, 7, 100, 32, 64, 96, 256, 512, 576, 768, 1408, 2048, 2304, 2880);
        c.rows = TRIAL_PICK(t, 1, 3, 6, 16, 17, 33, 64, 130);
    } while (c.width % block || c.width * c.rows * c.tokens * c.projections > MOST_PRODUCTS);
    return c;
}

static void shape_projection(trial *t, sluice_projection *p, uint32_t format, uint32_t width, uint32_t rows) {
    p->weight = tensor_make(format, width, rows, 1);
    if (trial_one_in(t, 3))
        p->bias = tensor_make(SLUICE_F32, rows, 1, 1);
    if (trial_one_in(t, 3))
        trial_activations(t, &p->residual, rows);
    trial_activations(t, &p->out, rows);
}

static bool allow(trial *t, const sluice_linear_op *op, sluice_error *err) {
    double *x = reference_gather(&op->x, NULL, t->tokens, err);
    bool ok = x;
    for (const sluice_projection *p = op->projections; ok && p < op->projections + op->count; p++) {
        double *variance = products_variance(t, &p->weight, 0, x, NULL, t->tokens, err);
        ok = variance;
        if (ok)
            products_allow(t, &p->out, variance, op->x.shape[0], &p->bias, &p->residual);
        free(variance);
    }
    free(x);
    return ok;
}

static bool build(trial *t, size_t index, sluice_error *err) {
    sluice_linear_op *op = &t->op.linear;
    uint32_t formats[SLUICE_MAX_PROJECTIONS], block = 1;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const format_info *format = trial_format(t);
        formats[i] = format->id;
        block = MAX(block, format->block);
    }
    linear_case c = choose(t, index, block);
    uint32_t width = roundup(c.width, block);
    t->tokens = c.tokens;
    op->count = c.projections;
    trial_activations(t, &op->x, width);
    for (uint32_t i = 0; i < op->count; i++)
        shape_projection(t, &op->projections[i], formats[i], width,
                         i ? 1 + random_below(&t->random, c.rows) : c.rows);
    if (!trial_allocate(t, err))
        return false;
    products_fill_activations(t, &op->x, c.style, block);
    for (const sluice_projection *p = op->projections; p < op->projections + op->count; p++) {
        products_fill_weights(t, &p->weight, c.style);
        fill_random(&p->bias, 1, &t->random);
        fill_random(&p->residual, 1, &t->random);
    }
    return trial_solve(t, err) && allow(t, op, err);
}

const suite linear_suite = {SLUICE_OP_LINEAR, .has_weights = true, .mixes = true, SWEPT + COUNT_OF(large),
                            build};
