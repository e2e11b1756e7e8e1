#include "models/blocks.h"

#include "models/weights.h"
#include "state/kv_pages.h"

#include <math.h>
#include <stdio.h>

static const sluice_tensor absent = {0};

static sluice_tensor floats_like(model_builder *b, sluice_tensor x, uint32_t width) {
    return graph_like(b->graph, x, SLUICE_F32, width);
}

static sluice_tensor pick_rows(model_builder *b, sluice_tensor table, sluice_tensor ids) {
    sluice_tensor out = floats_like(b, ids, table.shape[0]);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_EMBED, .embed = {table, ids, out}});
    return out;
}

static sluice_tensor norm(model_builder *b, sluice_tensor x, const char *name) {
    sluice_tensor weight = weight_vector(b, name, x.shape[0]), out = floats_like(b, x, x.shape[0]);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_NORM, .norm = {x, weight, out, b->dims->epsilon}});
    return out;
}

/* NAME.weight, with NAME.bias if the file has one. */
static sluice_projection projection(model_builder *b, sluice_tensor x, const char *name, uint32_t width,
                                    bool needs_bias) {
    char weight[64], bias[64];
    snprintf(weight, sizeof weight, "%s.weight", name);
    snprintf(bias, sizeof bias, "%s.bias", name);
    sluice_projection p = {.weight = weight_matrix(b, weight, x.shape[0], width)};
    if (needs_bias || has_weight(b, bias))
        p.bias = weight_vector(b, bias, width);
    p.out = floats_like(b, x, width);
    return p;
}

static sluice_tensor project(model_builder *b, sluice_tensor x, sluice_projection p) {
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_LINEAR, .linear = {x, {p}, 1}});
    return p.out;
}

void block_ports(model_builder *b) {
    graph *g = b->graph;
    model_capacity most = b->capacity;
    g->layer = -1;
    g->capacity = (pass_size){{[PER_TOKEN] = most.chunk,
                               [PER_OUTPUT] = most.outputs,
                               [PER_SPAN] = MIN(most.sequences, most.chunk)}};
    b->ports.tokens = graph_rows(g, VALUE_PORT, SLUICE_I32, 1, PER_TOKEN);
    b->ports.turns = graph_rows(g, VALUE_PORT, SLUICE_F32, b->dims->rotated, PER_TOKEN);
    b->ports.slots = graph_rows(g, VALUE_PORT, SLUICE_I32, 1, PER_TOKEN);
    b->ports.spans = graph_rows(g, VALUE_PORT, SLUICE_I32, sizeof(sluice_span) / sizeof(int32_t), PER_SPAN);
    b->ports.pages = graph_fixed(
        g, VALUE_PORT, tensor_make(SLUICE_I32, kv_pages_needed(most.context, 1), most.sequences, 1));
    b->ports.output_rows = graph_rows(g, VALUE_PORT, SLUICE_I32, 1, PER_OUTPUT);
    b->ports.logits = graph_rows(g, VALUE_PORT, SLUICE_F32, b->dims->vocabulary, PER_OUTPUT);
}

sluice_tensor block_embed(model_builder *b) {
    b->graph->role = ROLE_EMBEDDING;
    return pick_rows(b, weight_matrix(b, "token_embd.weight", b->dims->width, b->dims->vocabulary),
                     b->ports.tokens);
}

bool block_next_layer(model_builder *b) {
    graph *g = b->graph;
    g->layer = g->failed || g->layer + 1 == (int)b->dims->layers ? -1 : g->layer + 1;
    return g->layer >= 0;
}

static void rotate(model_builder *b, sluice_tensor x, attention_style style, const char *norm_name) {
    const dimensions *d = b->dims;
    sluice_tensor head_norm = style.head_norms ? weight_vector(b, norm_name, d->head_size) : absent;
    graph_add(b->graph,
              (sluice_op){.kind = SLUICE_OP_ROPE,
                          .rope = {x, head_norm, b->ports.turns, d->head_size, style.pairs, d->epsilon}});
}

static sluice_tensor attend(model_builder *b, sluice_tensor q, sluice_tensor k, sluice_tensor v) {
    const dimensions *d = b->dims;
    sluice_tensor cache = tensor_make(SLUICE_F16, d->head_size, SLUICE_PAGE_TOKENS * d->kv_heads,
                                      kv_pages_needed(b->capacity.context, b->capacity.sequences));
    sluice_tensor keys = graph_fixed(b->graph, VALUE_STATE, cache);
    sluice_tensor values = graph_fixed(b->graph, VALUE_STATE, cache);
    graph_add(b->graph,
              (sluice_op){.kind = SLUICE_OP_KV_STORE, .kv_store = {k, v, b->ports.slots, keys, values}});
    sluice_tensor out = floats_like(b, q, q.shape[0]);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_ATTENTION,
                                    .attention = {.q = q,
                                                  .k_cache = keys,
                                                  .v_cache = values,
                                                  .spans = b->ports.spans,
                                                  .pages = b->ports.pages,
                                                  .out = out,
                                                  .scale = 1 / sqrtf((float)d->head_size)}});
    return out;
}

sluice_tensor block_attention(model_builder *b, sluice_tensor x, attention_style style) {
    const dimensions *d = b->dims;
    b->graph->role = ROLE_ATTENTION;
    sluice_tensor in = norm(b, x, "attn_norm.weight");
    sluice_projection q = projection(b, in, "attn_q", d->heads * d->head_size, style.biases);
    sluice_projection k = projection(b, in, "attn_k", d->kv_heads * d->head_size, style.biases);
    sluice_projection v = projection(b, in, "attn_v", d->kv_heads * d->head_size, style.biases);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_LINEAR, .linear = {in, {q, k, v}, 3}});
    rotate(b, q.out, style, "attn_q_norm.weight");
    rotate(b, k.out, style, "attn_k_norm.weight");
    sluice_tensor mixed = attend(b, q.out, k.out, v.out);
    /* Once the last layer has stored its keys and values, only the tokens that need logits matter. */
    if (b->graph->layer + 1 == (int)d->layers) {
        mixed = pick_rows(b, mixed, b->ports.output_rows);
        x = pick_rows(b, x, b->ports.output_rows);
    }
    sluice_projection out = projection(b, mixed, "attn_output", d->width, false);
    out.residual = x;
    return project(b, mixed, out);
}

static sluice_tensor feed_forward(model_builder *b, sluice_tensor x, sluice_experts_op op) {
    op.residual = x;
    op.out = floats_like(b, x, b->dims->width);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_EXPERTS, .experts = op});
    return op.out;
}

sluice_tensor block_dense(model_builder *b, sluice_tensor x) {
    const dimensions *d = b->dims;
    b->graph->role = ROLE_FFN;
    sluice_experts_op op = {.x = norm(b, x, "ffn_norm.weight")};
    op.gate = weight_matrix(b, "ffn_gate.weight", d->width, d->hidden);
    op.up = weight_matrix(b, "ffn_up.weight", d->width, d->hidden);
    op.down = weight_matrix(b, "ffn_down.weight", d->hidden, d->width);
    return feed_forward(b, x, op);
}

static void find_expert_weights(model_builder *b, sluice_experts_op *op) {
    const dimensions *d = b->dims;
    if (has_weight(b, "ffn_gate_up_exps.weight")) {
        op->gate = weight_stack(b, "ffn_gate_up_exps.weight", d->width, 2 * d->expert_hidden, d->experts);
        op->gate.shape[1] = d->expert_hidden;
        op->up = op->gate;
        op->up.offset += d->expert_hidden * op->up.stride[0];
    } else {
        op->gate = weight_stack(b, "ffn_gate_exps.weight", d->width, d->expert_hidden, d->experts);
        op->up = weight_stack(b, "ffn_up_exps.weight", d->width, d->expert_hidden, d->experts);
    }
    op->down = weight_stack(b, "ffn_down_exps.weight", d->expert_hidden, d->width, d->experts);
}

sluice_tensor block_experts(model_builder *b, sluice_tensor x) {
    const dimensions *d = b->dims;
    b->graph->role = ROLE_FFN;
    sluice_experts_op op = {.x = norm(b, x, "ffn_norm.weight")};
    sluice_tensor logits = project(b, op.x, projection(b, op.x, "ffn_gate_inp", d->experts, false));
    op.ids = graph_like(b->graph, x, SLUICE_I32, d->used_experts);
    op.weights = floats_like(b, x, d->used_experts);
    graph_add(b->graph, (sluice_op){.kind = SLUICE_OP_ROUTE,
                                    .route = {.logits = logits, .ids = op.ids, .weights = op.weights}});
    b->graph->role = ROLE_EXPERTS;
    find_expert_weights(b, &op);
    return feed_forward(b, x, op);
}

void block_logits(model_builder *b, sluice_tensor x) {
    b->graph->role = ROLE_OUTPUT;
    sluice_tensor in = norm(b, x, "output_norm.weight");
    const char *name = has_weight(b, "output.weight") ? "output.weight" : "token_embd.weight";
    project(b, in,
            (sluice_projection){.weight = weight_matrix(b, name, b->dims->width, b->dims->vocabulary),
                                .out = b->ports.logits});
}
