/* One case for each op. */
#include "device/typical.h"

#include "formats/format.h"
#include "ops/tensor.h"

#include <math.h>

enum {
    EXPERTS = 128,
    HEAD_SIZE = 128,
    KV_HEADS = 4,
    KEY_HEADS = 16,
    TAPS = 4,
    CHANNELS = HEAD_SIZE * (2 * KEY_HEADS + HEADS),
    PREFILL_TOKENS = 256,
    PREFILL_DEPTH = 1024,
    DECODE_DEPTH = 4096,
    PREFILL_EXPERTS = 16 /* so that each has as many tokens as in a 2,048-token chunk */
};

static sluice_tensor activations(typical_op *t, uint32_t format, uint32_t width) {
    sluice_tensor tensor = tensor_make(format, width, t->tokens, 1);
    t->activation_bytes += (double)tensor_bytes(&tensor);
    return tensor;
}

static sluice_tensor cache(const typical_op *t) {
    return tensor_make(SLUICE_F16, HEAD_SIZE, SLUICE_PAGE_TOKENS * KV_HEADS,
                       howmany(t->depth + t->tokens, SLUICE_PAGE_TOKENS));
}

static void shape_linear(typical_op *t, uint32_t format, uint32_t rows) {
    t->op.linear = (sluice_linear_op){.x = activations(t, SLUICE_F32, WIDTH), .count = 1};
    t->op.linear.projections[0].weight = tensor_make(format, WIDTH, rows, 1);
    t->op.linear.projections[0].out = activations(t, SLUICE_F32, rows);
}

static void shape_experts(typical_op *t, uint32_t format, uint32_t experts) {
    sluice_experts_op *op = &t->op.experts;
    op->x = activations(t, SLUICE_F32, WIDTH);
    op->ids = activations(t, SLUICE_I32, USED);
    op->weights = activations(t, SLUICE_F32, USED);
    op->gate = op->up = tensor_make(format, WIDTH, HIDDEN, experts);
    op->down = tensor_make(format, HIDDEN, WIDTH, experts);
    op->out = activations(t, SLUICE_F32, WIDTH);
}

static void shape_attention(typical_op *t) {
    sluice_attention_op *op = &t->op.attention;
    op->q = activations(t, SLUICE_F32, HEAD_SIZE * HEADS);
    op->k_cache = op->v_cache = cache(t);
    op->spans = tensor_make(SLUICE_I32, 4, 1, 1);
    op->pages = tensor_make(SLUICE_I32, op->k_cache.shape[2], 1, 1);
    op->out = activations(t, SLUICE_F32, HEAD_SIZE * HEADS);
    op->scale = 1 / sqrtf(HEAD_SIZE);
}

static void shape_causal_conv(typical_op *t) {
    sluice_causal_conv_op *op = &t->op.causal_conv;
    op->x = activations(t, SLUICE_F32, CHANNELS);
    op->weight = tensor_make(SLUICE_F32, TAPS, CHANNELS, 1);
    op->spans = tensor_make(SLUICE_I32, 4, 1, 1);
    op->state = tensor_make(SLUICE_F32, CHANNELS * (TAPS - 1), 1, 1);
    op->out = activations(t, SLUICE_F32, CHANNELS);
}

static void shape_delta(typical_op *t) {
    sluice_delta_op *op = &t->op.delta;
    op->qkv = activations(t, SLUICE_F32, CHANNELS);
    op->a = activations(t, SLUICE_F32, HEADS);
    op->b = activations(t, SLUICE_F32, HEADS);
    op->z = activations(t, SLUICE_F32, HEAD_SIZE * HEADS);
    op->decay = op->a_bias = tensor_make(SLUICE_F32, HEADS, 1, 1);
    op->norm = tensor_make(SLUICE_F32, HEAD_SIZE, 1, 1);
    op->spans = tensor_make(SLUICE_I32, 4, 1, 1);
    op->state = tensor_make(SLUICE_F32, HEAD_SIZE * HEAD_SIZE * HEADS, 1, 1);
    op->out = activations(t, SLUICE_F32, HEAD_SIZE * HEADS);
    op->epsilon = 1e-6f;
}

void typical_shape(typical_op *t, const workload *w, uint32_t size) {
    *t = (typical_op){.op = {.size = sizeof t->op, .kind = w->kind}};
    sluice_op *op = &t->op;
    uint32_t stream_rows =
        (uint32_t)(w->stream_bytes / FULL_SIZE * size / format_row_bytes(format_find(w->format), WIDTH));
    t->tokens = w->prefill ? PREFILL_TOKENS / FULL_SIZE * size : 1;
    t->depth = w->prefill ? PREFILL_DEPTH : DECODE_DEPTH;
    switch (w->kind) {
    case SLUICE_OP_EMBED:
        op->embed.table = tensor_make(w->format, WIDTH, MAX(PREFILL_TOKENS, t->tokens), 1);
        op->embed.ids = activations(t, SLUICE_I32, 1);
        op->embed.out = activations(t, SLUICE_F32, WIDTH);
        break;
    case SLUICE_OP_NORM:
        op->norm = (sluice_norm_op){
            .x = activations(t, SLUICE_F32, WIDTH), tensor_make(SLUICE_F32, WIDTH, 1, 1), .epsilon = 1e-6f};
        op->norm.out = activations(t, SLUICE_F32, WIDTH);
        break;
    case SLUICE_OP_LINEAR:
        shape_linear(t, w->format, w->prefill ? 2 * WIDTH : MAX(stream_rows / 64, 1) * 64);
        break;
    case SLUICE_OP_ROPE:
        op->rope = (sluice_rope_op){activations(t, SLUICE_F32, HEAD_SIZE * HEADS),
                                    tensor_make(SLUICE_F32, HEAD_SIZE, 1, 1), .head_size = HEAD_SIZE,
                                    SLUICE_ROPE_HALVES, 1e-6f};
        op->rope.turns = activations(t, SLUICE_F32, HEAD_SIZE);
        break;
    case SLUICE_OP_KV_STORE:
        op->kv_store.k = activations(t, SLUICE_F32, HEAD_SIZE * KV_HEADS);
        op->kv_store.v = activations(t, SLUICE_F32, HEAD_SIZE * KV_HEADS);
        op->kv_store.slots = activations(t, SLUICE_I32, 1);
        op->kv_store.k_cache = op->kv_store.v_cache = cache(t);
        break;
    case SLUICE_OP_ATTENTION:
        shape_attention(t);
        break;
    case SLUICE_OP_ROUTE:
        op->route.logits = activations(t, SLUICE_F32, EXPERTS);
        op->route.ids = activations(t, SLUICE_I32, USED);
        op->route.weights = activations(t, SLUICE_F32, USED);
        break;
    case SLUICE_OP_COMBINE:
        op->combine = (sluice_combine_op){.x = activations(t, SLUICE_F32, HEAD_SIZE * HEADS), .scale = 1};
        op->combine.gate = activations(t, SLUICE_F32, HEAD_SIZE * HEADS);
        op->combine.out = activations(t, SLUICE_F32, HEAD_SIZE * HEADS);
        break;
    case SLUICE_OP_SLICE:
        op->slice = (sluice_slice_op){activations(t, SLUICE_F32, 2 * HEAD_SIZE * HEADS), .size = HEAD_SIZE,
                                      2 * HEAD_SIZE};
        op->slice.out = activations(t, SLUICE_F32, HEAD_SIZE * HEADS);
        break;
    case SLUICE_OP_CAUSAL_CONV:
        shape_causal_conv(t);
        break;
    case SLUICE_OP_DELTA:
        shape_delta(t);
        break;
    default:
        shape_experts(t, w->format, w->prefill ? PREFILL_EXPERTS : MAX(stream_rows / (3 * HIDDEN), USED));
    }
}
