/* Feed-forward blocks: dense, or a router with its experts and perhaps a shared one. */
#include "models/blocks.h"
#include "models/steps.h"

/* ffn_PART plus a suffix: "", "_exps" or "_shexp". */
static void find_part(model_builder *b, const char *part, const char *suffix, sluice_tensor shape,
                      bool needs_bias, sluice_tensor *weight, sluice_tensor *bias) {
    tensor_name stem = weight_name("ffn_%s%s", part, suffix);
    *weight = weight_stack(b, weight_name("%s.weight", stem.text).text, shape.shape[0], shape.shape[1],
                           shape.shape[2]);
    *bias = weight_bias(b, stem.text, shape.shape[1], shape.shape[2], needs_bias);
}

/* Within each fused matrix, the gate's rows come first. */
static void find_fused_gate_and_up(model_builder *b, uint32_t hidden, uint32_t matrices, bool needs_bias,
                                   sluice_experts_op *op) {
    op->gate = weight_stack(b, "ffn_gate_up_exps.weight", b->dims->width, 2 * hidden, matrices);
    op->gate.shape[1] = hidden;
    op->up = op->gate;
    op->up.offset += hidden * op->up.stride[0];
    op->gate_bias = weight_bias(b, "ffn_gate_exps", hidden, matrices, needs_bias);
    op->up_bias = weight_bias(b, "ffn_up_exps", hidden, matrices, needs_bias);
}

/* `op` has its input, its residual and any routing already. */
static sluice_tensor feed_forward(model_builder *b, sluice_experts_op op, const char *suffix, uint32_t hidden,
                                  ffn_style style) {
    bool routed = sluice_present(&op.ids);
    uint32_t width = b->dims->width, matrices = routed ? b->dims->experts : 1;
    sluice_tensor widening = {.shape = {width, hidden, matrices}};
    sluice_tensor narrowing = {.shape = {hidden, width, matrices}};
    if (routed && has_weight(b, "ffn_gate_up_exps.weight")) {
        find_fused_gate_and_up(b, hidden, matrices, style.biases, &op);
    } else {
        find_part(b, "gate", suffix, widening, style.biases, &op.gate, &op.gate_bias);
        find_part(b, "up", suffix, widening, style.biases, &op.up, &op.up_bias);
    }
    find_part(b, "down", suffix, narrowing, style.biases, &op.down, &op.down_bias);
    op.activation = style.activation;
    op.out = floats_like(b, op.x, width);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_EXPERTS, .experts = op});
    return op.out;
}

static sluice_experts_op begin(model_builder *b, sluice_tensor x, ffn_style style) {
    b->graph->role = ROLE_FFN;
    return (sluice_experts_op){.x = step_norm(b, x, style.norm ? style.norm : "ffn_norm"),
                               .residual = fused_residual(b, x, style.after_norm)};
}

sluice_tensor block_dense(model_builder *b, sluice_tensor x, ffn_style style) {
    return step_join(b, x, feed_forward(b, begin(b, x, style), "", b->dims->hidden, style), style.after_norm);
}

static sluice_route_op route(model_builder *b, sluice_tensor in, ffn_style style) {
    const dimensions *d = b->dims;
    sluice_route_op op = {.gating = d->gating};
    op.logits = step_project(b, in, projection_of(b, in, "ffn_gate_inp", d->experts, style.biases));
    op.ids = graph_like(b->graph, in, SLUICE_I32, d->used_experts);
    op.weights = floats_like(b, in, d->used_experts);
    if (d->gating != SLUICE_GATING_SOFTMAX)
        op.bias = weight_bias(b, "exp_probs_b", d->experts, 1, true);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_ROUTE, .route = op});
    return op;
}

/* Like feed_forward, for a result that is scaled or gated before the residual is added. */
static sluice_tensor weighted_feed_forward(model_builder *b, sluice_experts_op op, const char *suffix,
                                           uint32_t hidden, ffn_style style, float scale,
                                           sluice_tensor gate) {
    if (scale == 1 && !sluice_present(&gate))
        return feed_forward(b, op, suffix, hidden, style);
    sluice_tensor residual = op.residual;
    op.residual = ABSENT;
    return step_combine(b, feed_forward(b, op, suffix, hidden, style), scale, gate, residual);
}

static sluice_tensor shared_expert(model_builder *b, sluice_experts_op op, ffn_style style) {
    b->graph->role = ROLE_SHARED_EXPERTS;
    sluice_tensor gate = ABSENT;
    if (style.gated_shared)
        gate = step_project(b, op.x, projection_of(b, op.x, "ffn_gate_inp_shexp", 1, false));
    return weighted_feed_forward(b, op, "_shexp", b->dims->shared_hidden, style, 1, gate);
}

sluice_tensor block_experts(model_builder *b, sluice_tensor x, ffn_style style) {
    const dimensions *d = b->dims;
    sluice_experts_op op = begin(b, x, style);
    sluice_route_op routing = route(b, op.x, style);
    if (d->shared_hidden)
        op.residual = shared_expert(b, op, style);
    b->graph->role = ROLE_EXPERTS;
    op.ids = routing.ids;
    op.weights = routing.weights;
    sluice_tensor sum =
        weighted_feed_forward(b, op, "_exps", d->expert_hidden, style, d->expert_scale, ABSENT);
    b->graph->role = ROLE_FFN;
    return step_join(b, x, sum, style.after_norm);
}
