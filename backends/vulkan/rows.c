/* The ops that treat each token alone, and those that carry a state. */
#include "encoder.h"

void encode_embed(encoder *e, const sluice_op *any) {
    const sluice_embed_op *op = &any->embed;
    if (!accept_weights(e, &op->table))
        return;
    kernel k = kernel_for(e->gpu, KERNEL_EMBED);
    weights_specialise(&k, &op->table);
    embed_parameters p = {.table = reads(e, &op->table),
                          .ids = reads(e, &op->ids),
                          .result = writes(e, &op->out),
                          .width = op->out.shape[0]};
    DISPATCH(e, k, p, groups_for_rows(e, howmany(p.width, 4), e->tokens));
}

void encode_norm(encoder *e, const sluice_op *any) {
    const sluice_norm_op *op = &any->norm;
    norm_parameters p = {.x = reads(e, &op->x),
                         .weight = reads(e, &op->weight),
                         .result = writes(e, &op->out),
                         .width = op->x.shape[0],
                         .epsilon = op->epsilon};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_NORM), p, e->tokens);
}

/* For a kernel that gives each to a subgroup. */
static uint64_t groups_for_heads(const encoder *e, uint32_t heads) {
    return howmany((uint64_t)e->tokens * heads, e->gpu->adapter.threads / e->gpu->adapter.subgroup);
}

void encode_rope(encoder *e, const sluice_op *any) {
    const sluice_rope_op *op = &any->rope;
    rope_parameters p = {.x = writes(e, &op->x),
                         .norm = reads(e, &op->norm),
                         .turns = reads(e, &op->turns),
                         .tokens = e->tokens,
                         .heads = op->x.shape[0] / op->head_size,
                         .size = op->head_size,
                         .rotated = op->turns.shape[0],
                         .adjacent = op->pairs == SLUICE_ROPE_ADJACENT,
                         .epsilon = op->epsilon};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_ROPE), p, groups_for_heads(e, p.heads));
}

static void store(encoder *e, const sluice_tensor *x, const sluice_tensor *slots,
                  const sluice_tensor *cache) {
    if (!accept_cache(e, cache))
        return;
    kv_store_parameters p = {.x = reads(e, x),
                             .slots = reads(e, slots),
                             .cache = writes_stack(e, cache),
                             .heads = cache->shape[1] / SLUICE_PAGE_TOKENS,
                             .size = cache->shape[0],
                             .quantised = cache->format == SLUICE_Q8_0};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_KV_STORE), p,
             groups_for_rows(e, p.heads * howmany(p.size, 4), e->tokens));
}

void encode_kv_store(encoder *e, const sluice_op *any) {
    const sluice_kv_store_op *op = &any->kv_store;
    store(e, &op->k, &op->slots, &op->k_cache);
    store(e, &op->v, &op->slots, &op->v_cache);
}

void encode_route(encoder *e, const sluice_op *any) {
    const sluice_route_op *op = &any->route;
    kernel k = kernel_for(e->gpu, KERNEL_ROUTE);
    k.threads = k.subgroup;
    route_parameters p = {.logits = reads(e, &op->logits),
                          .bias = reads(e, &op->bias),
                          .ids = writes(e, &op->ids),
                          .weights = writes(e, &op->weights),
                          .experts = op->logits.shape[0],
                          .used = op->ids.shape[0],
                          .softmax = op->gating == SLUICE_GATING_SOFTMAX,
                          .divided = op->gating != SLUICE_GATING_RAW_SIGMOID};
    DISPATCH(e, k, p, e->tokens);
}

void encode_combine(encoder *e, const sluice_op *any) {
    const sluice_combine_op *op = &any->combine;
    combine_parameters p = {.x = reads(e, &op->x),
                            .gate = reads(e, &op->gate),
                            .residual = reads(e, &op->residual),
                            .result = writes(e, &op->out),
                            .width = op->x.shape[0],
                            .gate_step = op->gate.shape[0] > 1,
                            .scale = op->scale};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_COMBINE), p, groups_for_rows(e, p.width, e->tokens));
}

void encode_slice(encoder *e, const sluice_op *any) {
    const sluice_slice_op *op = &any->slice;
    slice_parameters p = {.x = reads(e, &op->x),
                          .result = writes(e, &op->out),
                          .width = op->out.shape[0],
                          .first = op->first,
                          .size = op->size,
                          .period = op->period};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_SLICE), p, groups_for_rows(e, p.width, e->tokens));
}

void encode_causal_conv(encoder *e, const sluice_op *any) {
    const sluice_causal_conv_op *op = &any->causal_conv;
    kernel k = kernel_for(e->gpu, KERNEL_CAUSAL_CONV);
    k.tokens = op->weight.shape[0];
    causal_conv_parameters p = {.x = reads(e, &op->x),
                                .weight = reads(e, &op->weight),
                                .spans = reads(e, &op->spans),
                                .state = writes(e, &op->state),
                                .result = writes(e, &op->out),
                                .channels = op->x.shape[0],
                                .span_count = op->spans.shape[1]};
    DISPATCH(e, k, p, groups_for_rows(e, p.channels, e->tokens / CONV_TOKENS + p.span_count));
}

void encode_delta(encoder *e, const sluice_op *any) {
    const sluice_delta_op *op = &any->delta;
    uint32_t size = op->norm.shape[0], heads = op->a.shape[0];
    kernel k = kernel_for(e->gpu, KERNEL_DELTA);
    k.head = padded_head(e, size);
    delta_parameters scan = {.qkv = reads(e, &op->qkv),
                             .a = reads(e, &op->a),
                             .b = reads(e, &op->b),
                             .decay = reads(e, &op->decay),
                             .a_bias = reads(e, &op->a_bias),
                             .spans = reads(e, &op->spans),
                             .state = writes(e, &op->state),
                             .result = writes(e, &op->out),
                             .size = size,
                             .key_heads = (op->qkv.shape[0] / size - heads) / 2,
                             .heads = heads,
                             .tiled = op->key_order == SLUICE_KEYS_TILED};
    DISPATCH(e, k, scan, groups_for_rows(e, size * CLUSTER, (uint64_t)heads * op->spans.shape[1]));
    delta_norm_parameters norm = {.z = reads(e, &op->z),
                                  .norm = reads(e, &op->norm),
                                  .result = writes(e, &op->out),
                                  .tokens = e->tokens,
                                  .heads = heads,
                                  .size = size,
                                  .epsilon = op->epsilon};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_DELTA_NORM), norm, groups_for_heads(e, heads));
}
