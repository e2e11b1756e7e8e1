/* Attention over a KV cache, with the rope. */
#include "models/blocks.h"
#include "models/steps.h"

typedef struct {
    sluice_tensor q, k, v;
} heads;

static heads project_heads(model_builder *b, sluice_tensor in, attention_style style) {
    const dimensions *d = b->dims;
    uint32_t queries = d->heads * d->head_size * (style.gated ? 2 : 1), keys = d->kv_heads * d->head_size;
    if (has_weight(b, "attn_qkv.weight")) {
        sluice_tensor all =
            step_project(b, in, projection_of(b, in, "attn_qkv", queries + 2 * keys, style.biases));
        return (heads){columns(all, 0, queries), columns(all, queries, keys),
                       columns(all, queries + keys, keys)};
    }
    sluice_projection q = projection_of(b, in, "attn_q", queries, style.biases);
    sluice_projection k = projection_of(b, in, "attn_k", keys, style.biases);
    sluice_projection v = projection_of(b, in, "attn_v", keys, style.biases);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_LINEAR, .linear = {in, {q, k, v}, 3}});
    return (heads){q.out, k.out, v.out};
}

/* The first or second half of each double head. */
static sluice_tensor half_of_heads(model_builder *b, sluice_tensor x, uint32_t half) {
    uint32_t size = b->dims->head_size;
    return step_slice(b, x, floats_like(b, x, x.shape[0] / 2), half * size, size, 2 * size);
}

static void rotate(model_builder *b, sluice_tensor x, attention_style style, const char *norm_name) {
    const dimensions *d = b->dims;
    sluice_tensor head_norm = style.head_norms ? weight_vector(b, norm_name, d->head_size) : ABSENT;
    sluice_tensor turns = b->ports.caches[layer_state(b)].turns;
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_ROPE,
                                    .rope = {x, head_norm, turns, d->head_size, style.pairs, d->epsilon}});
}

static sluice_tensor cache(model_builder *b, uint32_t format, uint32_t window) {
    const dimensions *d = b->dims;
    const format_info *info = format_find(format);
    if (d->head_size % info->block)
        graph_fail(b->graph,
                   "a %s KV cache needs heads of a multiple of %u, and this model's are of %u; use f16",
                   info->name, info->block, d->head_size);
    uint32_t pages = pages_in_pool(b->capacity, window);
    return graph_fixed(b->graph, VALUE_STATE,
                       tensor_make(format, d->head_size, SLUICE_PAGE_TOKENS * d->kv_heads, pages));
}

static sluice_tensor attend(model_builder *b, heads h, attention_style style) {
    const dimensions *d = b->dims;
    const cache_ports *ports = &b->ports.caches[layer_state(b)];
    sluice_attention_op op = {.q = h.q,
                              .spans = b->ports.spans,
                              .pages = ports->pages,
                              .scale = d->attention_scale,
                              .window = layer_state(b) == STATE_WINDOW ? d->window : 0};
    op.k_cache = cache(b, b->capacity.key_format, op.window);
    op.v_cache = cache(b, b->capacity.value_format, op.window);
    op.sinks = style.sinks ? weight_vector(b, "attn_sinks.weight", d->heads) : ABSENT;
    op.out = floats_like(b, h.q, h.q.shape[0]);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_KV_STORE,
                                    .kv_store = {h.k, h.v, ports->slots, op.k_cache, op.v_cache}});
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_ATTENTION, .attention = op});
    return op.out;
}

sluice_tensor block_attention(model_builder *b, sluice_tensor x, attention_style style) {
    b->graph->role = ROLE_ATTENTION;
    heads h = project_heads(b, step_norm(b, x, "attn_norm"), style);
    sluice_tensor gate = ABSENT;
    if (style.gated) {
        gate = half_of_heads(b, h.q, 1);
        h.q = half_of_heads(b, h.q, 0);
    }
    rotate(b, h.q, style, "attn_q_norm.weight");
    rotate(b, h.k, style, "attn_k_norm.weight");
    sluice_tensor mixed = step_combine(b, attend(b, h, style), 1, gate, ABSENT);
    return step_mixer_output(b, x, mixed, "attn_output", style.output_bias, style.after_norm);
}
