/* The cases of experts. The error of the first two products is carried through the activation into the third.
 */
#include "check/products.h"

#include <math.h>
#include <stdlib.h>

typedef enum { ALL_PRESENT, SOME_PRESENT, NONE_PRESENT } presence;

typedef struct {
    uint32_t width, hidden; /* rounded up to whole blocks */
    uint32_t experts, used; /* none used: dense */
    uint32_t tokens;
    input_style style;
    presence present;
    bool skewed; /* one expert has every token, and others have few or none */
} experts_case;

/* clang-format off */
static const experts_case cases[] = {
    {   7,    1,  1, 0,   1, INPUTS_REAL,    ALL_PRESENT,  false},
    { 576,  100,  1, 0,   2, INPUTS_EXACT,   ALL_PRESENT,  false},
    {  96, 1408,  1, 0,   5, INPUTS_EXACT,   ALL_PRESENT,  false},
    { 100,   96,  1, 0,  67, INPUTS_REAL,    ALL_PRESENT,  false},
    {  32,   32,  1, 0, 600, INPUTS_EXACT,   ALL_PRESENT,  false},
    {  32,   32,  1, 1,   3, INPUTS_EXACT,   ALL_PRESENT,  false},
    {  64,   96,  9, 8,   1, INPUTS_EXACT,   ALL_PRESENT,  false},
    { 768,   32,  4, 2,   1, INPUTS_REAL,    ALL_PRESENT,  false},
    {  96,   64,  8, 4,   1, INPUTS_EXACT,   SOME_PRESENT, false},
    {  32,  576,  3, 3,   4, INPUTS_EXACT,   ALL_PRESENT,  false},
    { 100,    7,  7, 2,  13, INPUTS_REAL,    ALL_PRESENT,  true},
    {2880,   32,  2, 1,  19, INPUTS_EXACT,   ALL_PRESENT,  false},
    {  96,   96, 12, 3,  33, INPUTS_EXACT,   ALL_PRESENT,  true},
    {  64,   32,  6, 2,  67, INPUTS_REAL,    SOME_PRESENT, true},
    {  32,   64,  4, 2,   9, INPUTS_EXACT,   NONE_PRESENT, false},
    {  32,   32, 300, 8,  7, INPUTS_EXACT,   SOME_PRESENT, true},
    { 256,  256,  3, 3,   2, INPUTS_EXTREME, ALL_PRESENT,  false},
    { 256,  256,  3, 2,  33, INPUTS_EXTREME, ALL_PRESENT,  false},
    {  32,   32, 10, 8, 330, INPUTS_EXACT,   ALL_PRESENT,  true}};
/* clang-format on */

enum { MOST_MATRICES = 12 };

/* A fast exponential: its relative error, and the error near 0 that comes from clamping its argument. */
static const double SILU_RELATIVE = 1e-5, SILU_ABSOLUTE = 1e-7;

static double square(double x) {
    return x * x;
}

/* Turns the value and variance of `up` into those of the hidden activation. */
static void activate(double gate, double gate_variance, double *up, double *variance) {
    double sigmoid = 1 / (1 + exp(-gate)), silu = gate * sigmoid;
    /* The slope where the gate's error could take it: silu's second derivative is at most 1/2. */
    double slope = MIN(1.1, fabs(sigmoid + silu * (1 - sigmoid)) + sqrt(gate_variance) / 2);
    double silu_variance = square(slope) * gate_variance + square(SILU_RELATIVE * silu + SILU_ABSOLUTE);
    *variance = square(silu) * *variance + (square(*up) + *variance) * silu_variance;
    *up *= silu;
}

static bool add_variance(const sluice_experts_op *op, const expert_share *share, double *sums,
                         sluice_error *err) {
    size_t width = op->x.shape[0], count = share->count, matrix = share->matrix;
    double *x = reference_gather(&op->x, share->tokens, count, err);
    double *gate = x ? reference_multiply(&op->gate, matrix, x, count, err) : NULL;
    double *gate_variance = gate ? products_variance(&op->gate, matrix, x, NULL, count, err) : NULL;
    double *hidden = gate_variance ? reference_multiply(&op->up, matrix, x, count, err) : NULL;
    double *variance = hidden ? products_variance(&op->up, matrix, x, NULL, count, err) : NULL;
    for (size_t i = 0; variance && i < count * op->gate.shape[1]; i++)
        activate(gate[i], gate_variance[i], &hidden[i], &variance[i]);
    double *out = variance ? products_variance(&op->down, matrix, hidden, variance, count, err) : NULL;
    bool ok = out;
    for (size_t i = 0; ok && i < count * width; i++)
        sums[share->tokens[i / width] * width + i % width] += square(share->weights[i / width]) * out[i];
    double *made[] = {x, gate, gate_variance, hidden, variance, out};
    for (size_t i = 0; i < COUNT_OF(made); i++)
        free(made[i]);
    return ok;
}

static void shape(trial *t, const experts_case *c, const format_info *gate, const format_info *up) {
    sluice_experts_op *op = &t->op.experts;
    const format_info *down = trial_format(t);
    uint32_t width = roundup(c->width, MAX(gate->block, up->block)), hidden = roundup(c->hidden, down->block);
    uint32_t matrices = c->present == ALL_PRESENT ? c->experts : MIN(c->experts / 2 + 1, MOST_MATRICES);
    t->tokens = c->tokens;
    trial_activations(t, &op->x, width);
    if (c->used) {
        trial_growing(t, &op->ids, SLUICE_I32, c->used, t->tokens);
        trial_activations(t, &op->weights, c->used);
    }
    if (c->present != ALL_PRESENT)
        op->slots = tensor_make(SLUICE_I32, c->experts, 1, 1);
    op->gate = tensor_make(gate->id, width, hidden, matrices);
    op->up = tensor_make(up->id, width, hidden, matrices);
    op->down = tensor_make(down->id, hidden, width, matrices);
    if (trial_one_in(t, 2))
        trial_activations(t, &op->residual, width);
    trial_activations(t, &op->out, width);
}

/* `order` ranks the experts by popularity. */
static void route_token(trial *t, const experts_case *c, const int32_t *order, size_t token) {
    const sluice_experts_op *op = &t->op.experts;
    int32_t *ids = tensor_integers(&op->ids, token);
    for (size_t place = 0; place < c->used;) {
        double draw = random_unit(&t->random);
        size_t rank =
            c->skewed ? (size_t)(pow(draw, 4) * (c->experts - 1) * !!place) : (size_t)(draw * c->experts);
        ids[place] = order[rank];
        tensor_floats(&op->weights, token)[place] = (float)(0.1 + random_unit(&t->random));
        size_t same = 0;
        while (ids[same] != ids[place])
            same++;
        place += same == place;
    }
}

static bool fill_routing(trial *t, const experts_case *c, sluice_error *err) {
    const sluice_experts_op *op = &t->op.experts;
    const int32_t *order = trial_shuffled(t, c->experts, err),
                  *matrices = trial_shuffled(t, op->gate.shape[2], err);
    if (!order || !matrices)
        return false;
    for (size_t token = 0; token < t->tokens; token++)
        route_token(t, c, order, token);
    /* Every second expert is present, until one matrix is left that belongs to none. */
    for (size_t rank = 0; rank < op->slots.shape[0]; rank++) {
        bool present = c->present == SOME_PRESENT && rank % 2 == 0 && rank / 2 + 1 < op->gate.shape[2];
        tensor_integers(&op->slots, 0)[order[rank]] = present ? matrices[rank / 2] : -1 - (int32_t)(rank % 3);
    }
    return true;
}

static bool build(trial *t, size_t index, sluice_error *err) {
    const experts_case *c = &cases[index];
    const sluice_experts_op *op = &t->op.experts;
    const format_info *gate = trial_format(t), *up = trial_one_in(t, 2) ? gate : trial_format(t);
    shape(t, c, gate, up);
    if (!trial_allocate(t, err) || !fill_routing(t, c, err))
        return false;
    products_fill_activations(t, &op->x, c->style, MAX(gate->block, up->block));
    /* Errors that all point one way would add up in extreme weights, so those meet only their like. */
    input_style style = t->format ? c->style : INPUTS_REAL;
    products_fill_weights(t, &op->gate, style);
    products_fill_weights(t, &op->up, style);
    products_fill_weights(t, &op->down, style);
    fill_random(&op->residual, 1, &t->random);
    double *variance = trial_solve(t, err) ? reference_sum_experts(op, add_variance, err) : NULL;
    if (!variance)
        return false;
    products_allow(t, &op->out, variance, 2 * op->x.shape[0] + op->down.shape[0], &(sluice_tensor){0},
                   &op->residual);
    free(variance);
    return true;
}

const suite experts_suite = {SLUICE_OP_EXPERTS, .has_weights = true, .mixes = true, COUNT_OF(cases), build};
