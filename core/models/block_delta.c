/* Gated DeltaNet: a short convolution, then a matrix for each head that every token corrects and reads. */
#include "models/blocks.h"
#include "models/steps.h"

/* Adds a projection to the op, and returns where its result will be. */
static sluice_tensor also_project(model_builder *b, sluice_linear_op *op, const char *name, uint32_t width) {
    op->projections[op->count] = projection_of(b, op->x, name, width, false);
    return op->projections[op->count++].out;
}

/* Older Qwen3-Next files have one projection, with q, k, v and z for each key head in turn. */
static void separate_inputs(model_builder *b, sluice_tensor all, uint32_t channels, sluice_delta_op *op) {
    const delta_dimensions *d = &b->dims->delta;
    uint32_t key = d->head_size, value = d->head_size * (d->value_heads / d->key_heads);
    uint32_t period = 2 * (key + value), keys = key * d->key_heads, values = value * d->key_heads;
    op->qkv = floats_like(b, all, channels);
    step_slice(b, all, columns(op->qkv, 0, keys), 0, key, period);
    step_slice(b, all, columns(op->qkv, keys, keys), key, key, period);
    step_slice(b, all, columns(op->qkv, 2 * keys, values), 2 * key, value, period);
    op->z = step_slice(b, all, floats_like(b, all, values), 2 * key + value, value, period);
}

/* Qwen3-Next has one projection, with b and a for each key head in turn. */
static void separate_rates(model_builder *b, sluice_tensor both, sluice_delta_op *op) {
    const delta_dimensions *d = &b->dims->delta;
    uint32_t group = d->value_heads / d->key_heads;
    op->b = step_slice(b, both, floats_like(b, both, d->value_heads), 0, group, 2 * group);
    op->a = step_slice(b, both, floats_like(b, both, d->value_heads), group, group, 2 * group);
}

/* Sets the op's qkv, z, a and b. The interleaved layouts go with grouped heads only. */
static void project_inputs(model_builder *b, sluice_tensor in, sluice_delta_op *op) {
    const delta_dimensions *d = &b->dims->delta;
    uint32_t values = d->head_size * d->value_heads, channels = 2 * d->head_size * d->key_heads + values;
    bool grouped = op->key_order == SLUICE_KEYS_GROUPED, joined = grouped && has_weight(b, "ssm_in.weight");
    sluice_linear_op linear = {.x = in};
    op->qkv = joined ? also_project(b, &linear, "ssm_in", channels + values)
                     : also_project(b, &linear, "attn_qkv", channels);
    op->z = joined ? ABSENT : also_project(b, &linear, "attn_gate", values);
    op->b = grouped ? also_project(b, &linear, "ssm_ba", 2 * d->value_heads)
                    : also_project(b, &linear, "ssm_beta", d->value_heads);
    op->a = grouped ? ABSENT : also_project(b, &linear, "ssm_alpha", d->value_heads);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_LINEAR, .linear = linear});
    if (joined)
        separate_inputs(b, op->qkv, channels, op);
    if (grouped)
        separate_rates(b, op->b, op);
}

static sluice_tensor recurrent_state(model_builder *b, uint32_t floats) {
    return graph_recurrent(b->graph, floats, b->capacity.sequences, recurrent_rows(b->capacity));
}

static sluice_tensor convolve(model_builder *b, sluice_tensor x) {
    uint32_t channels = x.shape[0], taps = b->dims->delta.taps;
    sluice_causal_conv_op op = {.x = x, .spans = b->ports.spans};
    op.weight = weight_floats(b, "ssm_conv1d.weight", taps, channels);
    op.state = recurrent_state(b, channels * (taps - 1));
    op.out = floats_like(b, x, channels);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_CAUSAL_CONV, .causal_conv = op});
    return op.out;
}

sluice_tensor block_delta(model_builder *b, sluice_tensor x, sluice_key_order order) {
    const delta_dimensions *d = &b->dims->delta;
    b->graph->role = ROLE_ATTENTION;
    sluice_delta_op op = {.spans = b->ports.spans, .key_order = order, .epsilon = b->dims->epsilon};
    project_inputs(b, step_norm(b, x, "attn_norm"), &op);
    op.qkv = convolve(b, op.qkv);
    op.decay = weight_vector(b, "ssm_a", d->value_heads);
    op.a_bias = weight_vector(b, "ssm_dt.bias", d->value_heads);
    op.norm = weight_vector(b, "ssm_norm.weight", d->head_size);
    op.state = recurrent_state(b, d->head_size * d->head_size * d->value_heads);
    op.out = floats_like(b, x, d->head_size * d->value_heads);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_DELTA, .delta = op});
    return step_mixer_output(b, x, op.out, "ssm_out", false, NULL);
}
