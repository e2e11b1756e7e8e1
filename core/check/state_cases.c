/* The cases of the ops that carry a state: causal_conv and delta. The state of a sequence that starts afresh,
 * or that has no span, is left full of NaN. */
#include "check/trial.h"

#include <math.h>

/* Shares of the largest value nearby: for a few roundings and a fast exponential, and for a recurrence that
 * gathers those over many tokens. Inputs are about 1, so a value below NEGLIGIBLE may be lost. */
static const double ONE_STEP = 0x1p-17, MANY_STEPS = 0x1p-15, NEGLIGIBLE = 0x1p-23;

static const trial_span layouts[][TRIAL_MOST_SPANS] = {{{0, 1}},
                                                       {{900, 1}},
                                                       {{5, 1}, {0, 1}, {1, 1}, {70, 1}, {2, 1}},
                                                       {{0, 2}, {9, 2}, {4, 3}, {0, 5}},
                                                       {{0, 67}},
                                                       {{3, 6}, {0, 7}, {40, 1}, {1, 17}},
                                                       {{100, 300}}};

enum { LAYOUTS = COUNT_OF(layouts) };

static void shape_state(trial *t, sluice_tensor *state, uint32_t width, const sluice_tensor *spans) {
    *state = tensor_make(SLUICE_F32, width, spans->shape[1] + TRIAL_PICK(t, 0, 2), 1);
}

static bool fill_state(trial *t, const sluice_tensor *state, const sluice_tensor *spans,
                       const trial_span *layout, float rms, sluice_error *err) {
    if (!trial_fill_spans(t, spans, layout, state->shape[1], err))
        return false;
    for (size_t i = 0; i < spans->shape[1]; i++) {
        const sluice_span *span = sluice_row(spans, i, 0);
        sluice_tensor row = tensor_make(SLUICE_F32, state->shape[0], 1, 1);
        row.buffer = tensor_floats(state, span->sequence);
        if (span->position)
            fill_random(&row, rms, &t->random);
    }
    return true;
}

/* Channels and taps. */
static const uint32_t filters[][2] = {{1, 2}, {7, 8}, {96, 4}, {100, 3}, {515, 5}, {1100, 4}, {8192, 4}};

static bool build_causal_conv(trial *t, size_t index, sluice_error *err) {
    sluice_causal_conv_op *op = &t->op.causal_conv;
    uint32_t channels = filters[index / LAYOUTS][0], taps = filters[index / LAYOUTS][1];
    const trial_span *layout = layouts[index % LAYOUTS];
    trial_shape_spans(t, &op->spans, layout);
    trial_activations(t, &op->x, channels);
    op->weight = tensor_make(SLUICE_F32, taps, channels, 1);
    shape_state(t, &op->state, channels * (taps - 1), &op->spans);
    trial_activations(t, &op->out, channels);
    float size = (float)TRIAL_PICK(t, 1, 1, 1, 100);
    if (!trial_allocate(t, err) || !fill_state(t, &op->state, &op->spans, layout, size, err))
        return false;
    fill_random(&op->x, size, &t->random);
    fill_random(&op->weight, 1, &t->random);
    if (!trial_solve(t, err))
        return false;
    for (size_t token = 0; token < t->tokens; token++)
        for (size_t i = 0; i < channels; i++)
            trial_tolerances(t, &op->out, token)[i] =
                ONE_STEP * (size + fabsf(tensor_floats(&op->out, token)[i]));
    return true;
}

/* Head size, key heads and value heads. */
static const uint32_t delta_heads[][3] = {{8, 1, 1},  {16, 2, 6},  {21, 3, 6}, {32, 4, 4},
                                          {64, 2, 4}, {100, 1, 2}, {128, 2, 4}};

/* Queries lean towards their keys, as trained ones do. Otherwise a result could be mostly cancellation, whose
 * rounding the norm would magnify. Some are 0, or small enough for the 1e-6 to matter. */
static void fill_queries_and_keys(trial *t, size_t keys) {
    static const float sizes[] = {1, 1, 1, 1, 1, 30, 0, 2e-4f};
    const sluice_delta_op *op = &t->op.delta;
    for (size_t token = 0; token < t->tokens; token++) {
        float *q = tensor_floats(&op->qkv, token), *k = q + keys;
        float q_size = sizes[random_below(&t->random, token ? COUNT_OF(sizes) : 1)];
        float k_size = sizes[random_below(&t->random, token ? COUNT_OF(sizes) : 1)];
        for (size_t i = 0; i < keys; i++) {
            q[i] = q_size * (k[i] + q[i] / 2);
            k[i] *= k_size;
        }
    }
}

/* Heads remember for thousands of tokens, for a few, or not at all. Now and then exp(a) overflows. */
static void fill_gates(trial *t) {
    static const float decays[] = {-0.001f, -0.3f, -0.02f, -40};
    const sluice_delta_op *op = &t->op.delta;
    fill_random(&op->a, 1.5f, &t->random);
    fill_random(&op->a_bias, 1, &t->random);
    fill_random(&op->b, 2, &t->random);
    size_t heads = op->a.shape[0], turn = random_below(&t->random, COUNT_OF(decays));
    for (size_t head = 0; head < heads; head++)
        tensor_floats(&op->decay, 0)[head] =
            decays[(head + turn) % COUNT_OF(decays)] * (1 + random_signed(&t->random) / 2);
    for (size_t token = 0; token < t->tokens; token++)
        if (trial_one_in(t, 8))
            tensor_floats(&op->a, token)[random_below(&t->random, heads)] =
                copysignf(100, random_signed(&t->random));
}

static void allow_negligible(trial *t, const sluice_tensor *output, size_t row) {
    double *tolerances = trial_tolerances(t, output, row);
    for (size_t i = 0; i < output->shape[0]; i++)
        tolerances[i] += NEGLIGIBLE;
}

static void allow_delta(trial *t) {
    const sluice_delta_op *op = &t->op.delta;
    size_t size = op->norm.shape[0];
    trial_allow_rounding(t, &op->out, size, MANY_STEPS);
    trial_allow_rounding(t, &op->state, size * size, MANY_STEPS);
    for (size_t token = 0; token < t->tokens; token++)
        allow_negligible(t, &op->out, token);
    for (size_t row = 0; row < op->state.shape[1]; row++)
        allow_negligible(t, &op->state, row);
}

/* Every shape and layout, with the key orders in turn. */
static bool build_delta(trial *t, size_t index, sluice_error *err) {
    sluice_delta_op *op = &t->op.delta;
    const uint32_t *shape = delta_heads[index / LAYOUTS];
    uint32_t size = shape[0], key_heads = shape[1], heads = shape[2];
    const trial_span *layout = layouts[index % LAYOUTS];
    op->key_order = index % 2 ? SLUICE_KEYS_TILED : SLUICE_KEYS_GROUPED;
    op->epsilon = trial_one_in(t, 2) ? 1e-5f : 1e-6f;
    trial_note(t, index % 2 ? "tiled keys" : "grouped keys");
    trial_shape_spans(t, &op->spans, layout);
    trial_activations(t, &op->qkv, size * (2 * key_heads + heads));
    trial_activations(t, &op->a, heads);
    trial_activations(t, &op->b, heads);
    trial_activations(t, &op->z, size * heads);
    trial_activations(t, &op->out, size * heads);
    op->decay = op->a_bias = tensor_make(SLUICE_F32, heads, 1, 1);
    op->norm = tensor_make(SLUICE_F32, size, 1, 1);
    shape_state(t, &op->state, size * size * heads, &op->spans);
    if (!trial_allocate(t, err) || !fill_state(t, &op->state, &op->spans, layout, 0.3f, err))
        return false;
    fill_random(&op->qkv, 1, &t->random);
    fill_random(&op->z, 1.5f, &t->random);
    fill_random(&op->norm, 1, &t->random);
    fill_queries_and_keys(t, (size_t)size * key_heads);
    fill_gates(t);
    if (!trial_solve(t, err))
        return false;
    allow_delta(t);
    return true;
}

/* The last, with the most channels and tokens, would take long and show nothing new. */
const suite causal_conv_suite = {SLUICE_OP_CAUSAL_CONV, .cases = COUNT_OF(filters) * LAYOUTS - 1,
                                 build_causal_conv};
const suite delta_suite = {SLUICE_OP_DELTA, .cases = COUNT_OF(delta_heads) * LAYOUTS, build_delta};
