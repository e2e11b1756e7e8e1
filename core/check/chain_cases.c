/* The two halves of a layer, for a few sequences that each add one token. In some, an op's output lies where
 * the input of the op before it did, as the executor's reuse of memory has it. */
#include "check/chain.h"

#include <math.h>
#include <stdio.h>

enum { WIDTH = 256, HEAD_SIZE = 64, KV_HEADS = 2, EXPERTS = 4, USED = 2, PAGES_EACH = 2 };

/* For F32 arithmetic, an F16 cache, 8-bit activations or a Q8_0 cache, and two products of those. */
static const double EXACT = 1e-4, HALVES = 2e-3, BYTES = 0.03, BYTES_TWICE = 0.06;

typedef struct {
    chain *chain;
    uint32_t format, tokens;
    bool reuses;
    sluice_tensor x, normed;
} layer;

static sluice_tensor rows(const layer *l, uint32_t format, uint32_t width) {
    return chain_add_value(l->chain, tensor_make(format, width, l->tokens, 1), format == SLUICE_F32);
}

static sluice_tensor vector(const layer *l, uint32_t width) {
    return chain_add_value(l->chain, tensor_make(SLUICE_F32, width, 1, 1), 1);
}

static sluice_tensor weights(const layer *l, uint32_t format, uint32_t outputs, uint32_t matrices) {
    return chain_add_value(l->chain, tensor_make(format, WIDTH, outputs, matrices), 1 / sqrtf(WIDTH));
}

static void add_norm(layer *l) {
    l->x = rows(l, SLUICE_F32, WIDTH);
    l->normed = rows(l, SLUICE_F32, WIDTH);
    chain_add_op(l->chain, SLUICE_OP_NORM, EXACT)->norm =
        (sluice_norm_op){l->x, vector(l, WIDTH), l->normed, 1e-6f};
}

static sluice_tensor first_output(const layer *l, uint32_t width) {
    if (!l->reuses)
        return rows(l, SLUICE_F32, width);
    sluice_tensor out = tensor_make(SLUICE_F32, width, l->tokens, 1);
    out.buffer = l->x.buffer;
    return out;
}

static sluice_tensor residual(const layer *l) {
    return l->reuses ? (sluice_tensor){0} : l->x;
}

static void add_rope(const layer *l, sluice_tensor x, sluice_tensor turns) {
    sluice_rope_op *op = &chain_add_op(l->chain, SLUICE_OP_ROPE, BYTES_TWICE)->rope;
    *op = (sluice_rope_op){x, .turns = turns, HEAD_SIZE,
                           l->reuses ? SLUICE_ROPE_ADJACENT : SLUICE_ROPE_HALVES, 1e-6f};
    if (!l->reuses)
        op->norm = vector(l, HEAD_SIZE);
}

enum { STORE_OP = 4, ATTENTION_OP = 5 };

static void index_attention(chain *c, int turn) {
    const sluice_attention_op *op = &c->ops[ATTENTION_OP].attention;
    int32_t tokens = (int32_t)op->q.shape[1];
    fill_shuffled(tensor_integers(&op->pages, 0), (size_t)tokens * PAGES_EACH, &c->random);
    for (int32_t token = 0; token < tokens; token++) {
        sluice_span span = {token, 1, token + (turn ? SLUICE_PAGE_TOKENS : 2), (token + turn) % tokens};
        *(sluice_span *)sluice_row(&op->spans, token, 0) = span;
        *tensor_integers(&c->ops[STORE_OP].kv_store.slots, token) =
            (int32_t)attention_slot(op, span.sequence, span.position);
    }
}

static void add_attention(const layer *l, const sluice_linear_op *qkv) {
    chain *c = l->chain;
    sluice_tensor cache = tensor_make(l->reuses ? SLUICE_Q8_0 : SLUICE_F16, HEAD_SIZE,
                                      SLUICE_PAGE_TOKENS * KV_HEADS, l->tokens * PAGES_EACH);
    sluice_kv_store_op *store = &chain_add_op(c, SLUICE_OP_KV_STORE, l->reuses ? BYTES : HALVES)->kv_store;
    *store = (sluice_kv_store_op){qkv->projections[1].out, qkv->projections[2].out,
                                  .slots = rows(l, SLUICE_I32, 1)};
    store->k_cache = chain_add_value(c, cache, 1);
    store->v_cache = chain_add_value(c, cache, 1);
    sluice_attention_op *op = &chain_add_op(c, SLUICE_OP_ATTENTION, BYTES_TWICE)->attention;
    *op = (sluice_attention_op){qkv->projections[0].out, store->k_cache, store->v_cache,
                                .scale = 1 / sqrtf(HEAD_SIZE)};
    op->spans = rows(l, SLUICE_I32, 4);
    op->pages = rows(l, SLUICE_I32, PAGES_EACH);
    op->out = rows(l, SLUICE_F32, WIDTH);
    c->index = index_attention;
}

static void build_attention(layer *l) {
    sluice_linear_op *qkv = &chain_add_op(l->chain, SLUICE_OP_LINEAR, BYTES)->linear;
    *qkv = (sluice_linear_op){l->normed, .count = 3};
    for (uint32_t i = 0; i < qkv->count; i++) {
        sluice_projection *p = &qkv->projections[i];
        uint32_t width = i ? HEAD_SIZE * KV_HEADS : WIDTH;
        p->weight = weights(l, l->format, width, 1);
        p->out = i ? rows(l, SLUICE_F32, width) : first_output(l, width);
        if (l->reuses)
            p->bias = vector(l, width);
    }
    sluice_tensor turns = rows(l, SLUICE_F32, HEAD_SIZE);
    add_rope(l, qkv->projections[0].out, turns);
    add_rope(l, qkv->projections[1].out, turns);
    add_attention(l, qkv);
    sluice_linear_op *last = &chain_add_op(l->chain, SLUICE_OP_LINEAR, BYTES)->linear;
    *last = (sluice_linear_op){l->chain->ops[ATTENTION_OP].attention.out, .count = 1};
    last->projections[0] = (sluice_projection){weights(l, l->format, WIDTH, 1), .residual = residual(l)};
    last->projections[0].out = rows(l, SLUICE_F32, WIDTH);
}

static void build_experts(layer *l) {
    chain *c = l->chain;
    sluice_linear_op *router = &chain_add_op(c, SLUICE_OP_LINEAR, 10 * EXACT)->linear;
    *router = (sluice_linear_op){l->normed, .count = 1};
    router->projections[0].weight = weights(l, SLUICE_F32, EXPERTS, 1);
    router->projections[0].out = first_output(l, EXPERTS);
    sluice_route_op *route = &chain_add_op(c, SLUICE_OP_ROUTE, EXACT)->route;
    *route = (sluice_route_op){router->projections[0].out, .ids = rows(l, SLUICE_I32, USED)};
    route->weights = rows(l, SLUICE_F32, USED);
    sluice_experts_op *op = &chain_add_op(c, SLUICE_OP_EXPERTS, BYTES_TWICE)->experts;
    *op = (sluice_experts_op){l->normed, route->ids, route->weights, .residual = residual(l)};
    op->gate = weights(l, l->format, WIDTH, EXPERTS);
    op->up = weights(l, l->format, WIDTH, EXPERTS);
    op->down = weights(l, l->format, WIDTH, EXPERTS);
    op->out = rows(l, SLUICE_F32, WIDTH);
    if (l->reuses)
        chain_add_op(c, SLUICE_OP_COMBINE, BYTES_TWICE)->combine =
            (sluice_combine_op){rows(l, SLUICE_F32, WIDTH), .residual = op->out, op->out, 0.5f};
}

void chain_build(chain *c, const format_info *format, size_t index) {
    static const uint32_t token_counts[CHAIN_CASES] = {1, 1, 3, 3, 9, 9, 1, 1};
    *c = (chain){.random = index};
    layer l = {c, format->id, token_counts[index], .reuses = index / 2 % 2};
    add_norm(&l);
    (index % 2 ? build_experts : build_attention)(&l);
    snprintf(c->description, sizeof c->description, "%s; %s weights; %u tokens%s",
             index % 2 ? "norm, linear, route, experts"
                       : "norm, linear, rope, rope, kv_store, attention, linear",
             format->name, l.tokens, l.reuses ? "; the first linear writes over the norm's input" : "");
}
