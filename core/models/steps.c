#include "models/steps.h"

sluice_tensor floats_like(model_builder *b, sluice_tensor x, uint32_t width) {
    return graph_like(b->graph, x, SLUICE_F32, width);
}

sluice_tensor columns(sluice_tensor x, uint32_t first, uint32_t width) {
    x.offset += first * sizeof(float);
    x.shape[0] = width;
    return x;
}

sluice_tensor step_pick_rows(model_builder *b, sluice_tensor table, sluice_tensor ids) {
    sluice_tensor out = floats_like(b, ids, table.shape[0]);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_EMBED, .embed = {table, ids, out}});
    return out;
}

sluice_tensor step_norm(model_builder *b, sluice_tensor x, const char *name) {
    sluice_tensor weight = weight_vector(b, weight_name("%s.weight", name).text, x.shape[0]);
    sluice_tensor out = floats_like(b, x, x.shape[0]);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_NORM, .norm = {x, weight, out, b->dims->epsilon}});
    return out;
}

sluice_tensor step_combine(model_builder *b, sluice_tensor x, float scale, sluice_tensor gate,
                           sluice_tensor residual) {
    if (scale == 1 && !sluice_present(&gate) && !sluice_present(&residual))
        return x;
    sluice_tensor out = floats_like(b, x, x.shape[0]);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_COMBINE, .combine = {x, gate, residual, out, scale}});
    return out;
}

sluice_tensor step_slice(model_builder *b, sluice_tensor x, sluice_tensor out, uint32_t first, uint32_t size,
                         uint32_t period) {
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_SLICE, .slice = {x, out, first, size, period}});
    return out;
}

sluice_projection projection_of(model_builder *b, sluice_tensor x, const char *name, uint32_t width,
                                bool needs_bias) {
    sluice_projection p = {.weight =
                               weight_matrix(b, weight_name("%s.weight", name).text, x.shape[0], width)};
    p.bias = weight_bias(b, name, width, 1, needs_bias);
    p.out = floats_like(b, x, width);
    return p;
}

sluice_tensor step_project(model_builder *b, sluice_tensor x, sluice_projection p) {
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_LINEAR, .linear = {x, {p}, 1}});
    return p.out;
}

static bool joins_directly(const model_builder *b, const char *after_norm) {
    return !after_norm && b->dims->branch_scale == 1;
}

sluice_tensor fused_residual(const model_builder *b, sluice_tensor x, const char *after_norm) {
    return joins_directly(b, after_norm) ? x : ABSENT;
}

sluice_tensor step_join(model_builder *b, sluice_tensor x, sluice_tensor result, const char *after_norm) {
    if (joins_directly(b, after_norm))
        return result;
    return step_combine(b, after_norm ? step_norm(b, result, after_norm) : result, b->dims->branch_scale,
                        ABSENT, x);
}

sluice_tensor step_mixer_output(model_builder *b, sluice_tensor x, sluice_tensor mixed, const char *name,
                                bool needs_bias, const char *after_norm) {
    /* Once the last layer has updated its state, only the tokens that need logits matter. */
    if (b->graph->layer + 1 == (int)b->dims->layers) {
        mixed = step_pick_rows(b, mixed, b->ports.output_rows);
        x = step_pick_rows(b, x, b->ports.output_rows);
    }
    sluice_projection out = projection_of(b, mixed, name, b->dims->width, needs_bias);
    out.residual = fused_residual(b, x, after_norm);
    return step_join(b, x, step_project(b, mixed, out), after_norm);
}
