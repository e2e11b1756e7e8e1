/* The cases of experts. The error of the first two products is carried through the activation into the third.
 */
#include "check/products.h"

#include <math.h>
#include <stdlib.h>

typedef enum {
    ALL_PRESENT,
    SOME_PRESENT,
    NONE_PRESENT,
    CACHED /* some, among many interleaved slots */
} presence;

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

static const experts_case cached[] = {
    {  64,   32,  8, 4,   1, INPUTS_EXACT,   CACHED,       false},
    {  96,   64, 12, 3,   3, INPUTS_REAL,    CACHED,       false},
    {  32,   32,  6, 2,  35, INPUTS_EXACT,   CACHED,       true}};
/* clang-format on */

/* Those of the cases that are repeated with biases, and the other activations. */
static const size_t varied[] = {0, 1, 3, 6, 8, 10, 12, 13};

enum { MOST_MATRICES = 12, CACHE_WEIGHTS = 1 << 20 /* in each stack */, MOST_SLOTS = 1500 };

/* A fast exponential: its relative error, and the error near 0 that comes from clamping its argument. */
static const double SILU_RELATIVE = 1e-5, SILU_ABSOLUTE = 1e-7;

static double square(double x) {
    return x * x;
}

/* Turns the value and variance of `up` into those of the hidden activation. */
static void activate(sluice_activation kind, double gate, double gate_variance, double *up,
                     double *variance) {
    reference_limit(kind, &gate, up);
    /* The slope where the gate's error could take it. */
    double gated = reference_gate(kind, gate), step = 2 * sqrt(gate_variance) + 1e-6;
    double slope = MAX(fabs(reference_gate(kind, gate + step) - gated),
                       fabs(reference_gate(kind, gate - step) - gated)) /
                   step;
    double gated_variance = square(slope) * gate_variance + square(SILU_RELATIVE * gated + SILU_ABSOLUTE);
    *variance = square(gated) * *variance + (square(*up) + *variance) * gated_variance;
    *up *= gated;
}

/* The variance of reference_project's result. A sum may start from the bias, which then adds to its rounding.
 */
static double *project_variance(const trial *t, const sluice_tensor *weight, const sluice_tensor *bias,
                                size_t matrix, const double *x, const double *variance, size_t count,
                                sluice_error *err) {
    double *out = products_variance(t, weight, matrix, x, variance, count, err);
    for (size_t i = 0; out && i < count * bias->shape[0]; i++)
        out[i] += square(FLOAT_NOISE * tensor_floats(bias, matrix)[i % bias->shape[0]]);
    return out;
}

static bool add_variance(const sluice_experts_op *op, const expert_share *share, double *sums,
                         sluice_error *err) {
    const trial *t = (const trial *)((const char *)op - offsetof(trial, op.experts));
    size_t width = op->x.shape[0], count = share->count, matrix = share->matrix;
    double *x = reference_gather(&op->x, share->tokens, count, err);
    double *gate = x ? reference_project(&op->gate, &op->gate_bias, matrix, x, count, err) : NULL;
    double *gate_variance =
        gate ? project_variance(t, &op->gate, &op->gate_bias, matrix, x, NULL, count, err) : NULL;
    double *hidden = gate_variance ? reference_project(&op->up, &op->up_bias, matrix, x, count, err) : NULL;
    double *variance =
        hidden ? project_variance(t, &op->up, &op->up_bias, matrix, x, NULL, count, err) : NULL;
    for (size_t i = 0; variance && i < count * op->gate.shape[1]; i++)
        activate(op->activation, gate[i], gate_variance[i], &hidden[i], &variance[i]);
    double *out = variance
                      ? project_variance(t, &op->down, &op->down_bias, matrix, hidden, variance, count, err)
                      : NULL;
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
    if (c->present == CACHED)
        matrices = MIN(CACHE_WEIGHTS / (width * hidden), MOST_SLOTS);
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

/* The clamped activation always has the biases that drive it past its limits. */
static void vary(trial *t, size_t turn) {
    static const char *const notes[] = {"SwiGLU", "GEGLU", "clamped SwiGLU"};
    sluice_experts_op *op = &t->op.experts;
    op->activation = SLUICE_CLAMPED_SWIGLU - turn % COUNT_OF(notes);
    trial_note(t, "%s", notes[op->activation]);
    bool clamped = op->activation == SLUICE_CLAMPED_SWIGLU;
    sluice_tensor hidden = tensor_make(SLUICE_F32, op->gate.shape[1], op->gate.shape[2], 1);
    if (clamped || trial_one_in(t, 2))
        op->gate_bias = hidden;
    if (clamped || trial_one_in(t, 2))
        op->up_bias = hidden;
    if (!trial_one_in(t, 4))
        op->down_bias = tensor_make(SLUICE_F32, op->down.shape[1], op->down.shape[2], 1);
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
        bool present = c->present != NONE_PRESENT && rank % 2 == 0 && rank / 2 + 1 < op->gate.shape[2];
        tensor_integers(&op->slots, 0)[order[rank]] = present ? matrices[rank / 2] : -1 - (int32_t)(rank % 3);
    }
    return true;
}

static void fill_stacks(trial *t, const sluice_experts_op *op, input_style style) {
    products_fill_weights(t, &op->gate, style);
    products_fill_weights(t, &op->up, style);
    products_fill_weights(t, &op->down, style);
    float bias_size = op->activation == SLUICE_CLAMPED_SWIGLU ? 6 : 1;
    fill_random(&op->gate_bias, bias_size, &t->random);
    fill_random(&op->up_bias, bias_size, &t->random);
    fill_random(&op->down_bias, bias_size, &t->random);
}

/* The slots that the table does not name stay full of NaN. */
static void fill_slots(trial *t, input_style style) {
    const sluice_experts_op *op = &t->op.experts;
    for (size_t expert = 0; expert < op->slots.shape[0]; expert++) {
        int32_t slot = tensor_integers(&op->slots, 0)[expert];
        sluice_experts_op one = *op;
        sluice_tensor *parts[] = EXPERT_STACKS(&one);
        if (slot < 0)
            continue;
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            parts[i]->offset += (uint64_t)slot * t->slot_bytes;
            parts[i]->shape[i < 3 ? 2 : 1] = sluice_present(parts[i]);
        }
        fill_stacks(t, &one, style);
    }
}

enum { PLAIN_CASES = COUNT_OF(cases), UNCACHED_CASES = PLAIN_CASES + COUNT_OF(varied) };

static bool build(trial *t, size_t index, sluice_error *err) {
    const experts_case *c = index >= UNCACHED_CASES
                                ? &cached[index - UNCACHED_CASES]
                                : &cases[index < PLAIN_CASES ? index : varied[index - PLAIN_CASES]];
    const sluice_experts_op *op = &t->op.experts;
    const format_info *gate = trial_format(t), *up = trial_one_in(t, 2) ? gate : trial_format(t);
    shape(t, c, gate, up);
    if (index >= PLAIN_CASES)
        vary(t, index - PLAIN_CASES);
    if (c->present == CACHED)
        trial_interleave(t);
    if (!trial_allocate(t, err) || !fill_routing(t, c, err))
        return false;
    products_fill_activations(t, &op->x, c->style, MAX(gate->block, up->block));
    /* Errors that all point one way would add up in extreme weights, so those meet only their like. */
    input_style style = t->format ? c->style : INPUTS_REAL;
    if (c->present == CACHED)
        fill_slots(t, style);
    else
        fill_stacks(t, op, style);
    fill_random(&op->residual, 1, &t->random);
    double *variance = trial_solve(t, err) ? reference_sum_experts(op, add_variance, err) : NULL;
    if (!variance)
        return false;
    products_allow(t, &op->out, variance, 2 * op->x.shape[0] + op->down.shape[0], &(sluice_tensor){0},
                   &op->residual);
    free(variance);
    return true;
}

const suite experts_suite = {SLUICE_OP_EXPERTS, .has_weights = true, .mixes = true,
                             UNCACHED_CASES + COUNT_OF(cached), build};
