/* Builds an op at a sixteenth, a quarter and then all of its size, for as long as the device keeps up. */
#include "device/workload.h"

#include "base/clock.h"
#include "base/machine.h"
#include "formats/format.h"
#include "ops/fill.h"
#include "ops/reference.h"

#include <math.h>

enum {
    WIDTH = 2048,
    HIDDEN = 768,
    EXPERTS = 128,
    USED = 8,
    HEAD_SIZE = 128,
    HEADS = 32,
    KV_HEADS = 4,
    KEY_HEADS = 16,
    TAPS = 4,
    CHANNELS = HEAD_SIZE * (2 * KEY_HEADS + HEADS),
    PREFILL_TOKENS = 256,
    PREFILL_DEPTH = 1024,
    DECODE_DEPTH = 4096,
    PREFILL_EXPERTS = 16, /* so that each has as many tokens as in a 2,048-token chunk */
    GROWTH = 4,
    FIRST_DIVISOR = GROWTH * GROWTH,
    DISTINCT_ROWS = 32
};

static const double BUDGET_SECONDS = 0.08;

typedef struct {
    sluice_op op;
    arena memory;
    uint64_t random;
    uint32_t tokens, depth;
    double activation_bytes;
} bench;

uint64_t workload_stream_bytes(void) {
    uint64_t wanted = 4 * machine_cache_bytes(), affordable = machine_available_memory() / 4;
    return MIN(MAX(wanted, 128 * MIB), MIN(affordable, GIB));
}

static sluice_tensor activations(bench *b, uint32_t format, uint32_t width) {
    sluice_tensor tensor = tensor_make(format, width, b->tokens, 1);
    b->activation_bytes += (double)tensor_bytes(&tensor);
    return tensor;
}

static sluice_tensor cache(const bench *b) {
    return tensor_make(SLUICE_F16, HEAD_SIZE, SLUICE_PAGE_TOKENS * KV_HEADS,
                       howmany(b->depth + b->tokens, SLUICE_PAGE_TOKENS));
}

static void shape_linear(bench *b, uint32_t format, uint32_t rows) {
    b->op.linear = (sluice_linear_op){.x = activations(b, SLUICE_F32, WIDTH), .count = 1};
    b->op.linear.projections[0].weight = tensor_make(format, WIDTH, rows, 1);
    b->op.linear.projections[0].out = activations(b, SLUICE_F32, rows);
}

static void shape_experts(bench *b, uint32_t format, uint32_t experts) {
    sluice_experts_op *op = &b->op.experts;
    op->x = activations(b, SLUICE_F32, WIDTH);
    op->ids = activations(b, SLUICE_I32, USED);
    op->weights = activations(b, SLUICE_F32, USED);
    op->gate = op->up = tensor_make(format, WIDTH, HIDDEN, experts);
    op->down = tensor_make(format, HIDDEN, WIDTH, experts);
    op->out = activations(b, SLUICE_F32, WIDTH);
}

static void shape_attention(bench *b) {
    sluice_attention_op *op = &b->op.attention;
    op->q = activations(b, SLUICE_F32, HEAD_SIZE * HEADS);
    op->k_cache = op->v_cache = cache(b);
    op->spans = tensor_make(SLUICE_I32, 4, 1, 1);
    op->pages = tensor_make(SLUICE_I32, op->k_cache.shape[2], 1, 1);
    op->out = activations(b, SLUICE_F32, HEAD_SIZE * HEADS);
    op->scale = 1 / sqrtf(HEAD_SIZE);
}

static void shape_causal_conv(bench *b) {
    sluice_causal_conv_op *op = &b->op.causal_conv;
    op->x = activations(b, SLUICE_F32, CHANNELS);
    op->weight = tensor_make(SLUICE_F32, TAPS, CHANNELS, 1);
    op->spans = tensor_make(SLUICE_I32, 4, 1, 1);
    op->state = tensor_make(SLUICE_F32, CHANNELS * (TAPS - 1), 1, 1);
    op->out = activations(b, SLUICE_F32, CHANNELS);
}

static void shape_delta(bench *b) {
    sluice_delta_op *op = &b->op.delta;
    op->qkv = activations(b, SLUICE_F32, CHANNELS);
    op->a = activations(b, SLUICE_F32, HEADS);
    op->b = activations(b, SLUICE_F32, HEADS);
    op->z = activations(b, SLUICE_F32, HEAD_SIZE * HEADS);
    op->decay = op->a_bias = tensor_make(SLUICE_F32, HEADS, 1, 1);
    op->norm = tensor_make(SLUICE_F32, HEAD_SIZE, 1, 1);
    op->spans = tensor_make(SLUICE_I32, 4, 1, 1);
    op->state = tensor_make(SLUICE_F32, HEAD_SIZE * HEAD_SIZE * HEADS, 1, 1);
    op->out = activations(b, SLUICE_F32, HEAD_SIZE * HEADS);
    op->epsilon = 1e-6f;
}

static void shape(bench *b, const workload *w, uint32_t divisor) {
    sluice_op *op = &b->op;
    uint32_t stream_rows =
        (uint32_t)(w->stream_bytes / divisor / format_row_bytes(format_find(w->format), WIDTH));
    b->tokens = w->prefill ? PREFILL_TOKENS / divisor : 1;
    b->depth = w->prefill ? PREFILL_DEPTH : DECODE_DEPTH;
    switch (w->kind) {
    case SLUICE_OP_EMBED:
        op->embed.table = tensor_make(w->format, WIDTH, PREFILL_TOKENS, 1);
        op->embed.ids = activations(b, SLUICE_I32, 1);
        op->embed.out = activations(b, SLUICE_F32, WIDTH);
        break;
    case SLUICE_OP_NORM:
        op->norm = (sluice_norm_op){
            .x = activations(b, SLUICE_F32, WIDTH), tensor_make(SLUICE_F32, WIDTH, 1, 1), .epsilon = 1e-6f};
        op->norm.out = activations(b, SLUICE_F32, WIDTH);
        break;
    case SLUICE_OP_LINEAR:
        shape_linear(b, w->format, w->prefill ? 2 * WIDTH : MAX(stream_rows / 64, 1) * 64);
        break;
    case SLUICE_OP_ROPE:
        op->rope = (sluice_rope_op){activations(b, SLUICE_F32, HEAD_SIZE * HEADS),
                                    tensor_make(SLUICE_F32, HEAD_SIZE, 1, 1), .head_size = HEAD_SIZE,
                                    SLUICE_ROPE_HALVES, 1e-6f};
        op->rope.turns = activations(b, SLUICE_F32, HEAD_SIZE);
        break;
    case SLUICE_OP_KV_STORE:
        op->kv_store.k = activations(b, SLUICE_F32, HEAD_SIZE * KV_HEADS);
        op->kv_store.v = activations(b, SLUICE_F32, HEAD_SIZE * KV_HEADS);
        op->kv_store.slots = activations(b, SLUICE_I32, 1);
        op->kv_store.k_cache = op->kv_store.v_cache = cache(b);
        break;
    case SLUICE_OP_ATTENTION:
        shape_attention(b);
        break;
    case SLUICE_OP_ROUTE:
        op->route.logits = activations(b, SLUICE_F32, EXPERTS);
        op->route.ids = activations(b, SLUICE_I32, USED);
        op->route.weights = activations(b, SLUICE_F32, USED);
        break;
    case SLUICE_OP_COMBINE:
        op->combine = (sluice_combine_op){.x = activations(b, SLUICE_F32, HEAD_SIZE * HEADS), .scale = 1};
        op->combine.gate = activations(b, SLUICE_F32, HEAD_SIZE * HEADS);
        op->combine.out = activations(b, SLUICE_F32, HEAD_SIZE * HEADS);
        break;
    case SLUICE_OP_SLICE:
        op->slice = (sluice_slice_op){activations(b, SLUICE_F32, 2 * HEAD_SIZE * HEADS), .size = HEAD_SIZE,
                                      2 * HEAD_SIZE};
        op->slice.out = activations(b, SLUICE_F32, HEAD_SIZE * HEADS);
        break;
    case SLUICE_OP_CAUSAL_CONV:
        shape_causal_conv(b);
        break;
    case SLUICE_OP_DELTA:
        shape_delta(b);
        break;
    default:
        shape_experts(b, w->format, w->prefill ? PREFILL_EXPERTS : MAX(stream_rows / (3 * HIDDEN), USED));
    }
}

static bool give_memory(bench *b, sluice_tensor *tensor, sluice_error *err) {
    tensor->buffer = arena_alloc(&b->memory, tensor_bytes(tensor) + SCRATCH_ALIGNMENT, 1, err);
    tensor->offset = -(uintptr_t)tensor->buffer % SCRATCH_ALIGNMENT;
    return tensor->buffer;
}

/* Indices count up. Other tensors repeat a few random rows, since making them all would take too long. */
static void fill(bench *b, const sluice_tensor *tensor) {
    char *data = sluice_row(tensor, 0, 0);
    size_t bytes = tensor_bytes(tensor);
    if (tensor->format == SLUICE_I32) {
        for (size_t i = 0; i < bytes / sizeof(int32_t); i++)
            ((int32_t *)data)[i] = (int32_t)i;
        return;
    }
    sluice_tensor first = *tensor;
    first.shape[1] = MIN(first.shape[1], DISTINCT_ROWS);
    first.shape[2] = 1;
    bool is_matrix = tensor->shape[0] >= HIDDEN && tensor->shape[1] >= HIDDEN;
    fill_random(&first, is_matrix ? 1 / sqrtf(WIDTH) : 1, &b->random);
    for (size_t piece = tensor_bytes(&first), at = piece; at < bytes; at += piece)
        memcpy(data + at, data, MIN(piece, bytes - at));
}

static bool prepare(bench *b, uint64_t scratch_bytes, sluice_error *err) {
    const op_info *info = op_describe(b->op.kind);
    for (size_t i = 0; i < info->operand_count; i++) {
        sluice_tensor *tensor = op_tensor(&b->op, &info->operands[i]);
        if (!sluice_present(tensor))
            continue;
        if (!give_memory(b, tensor, err))
            return false;
        if (!strcmp(info->operands[i].name, "spans"))
            *(sluice_span *)sluice_row(tensor, 0, 0) =
                (sluice_span){.count = (int32_t)b->tokens, .position = (int32_t)b->depth};
        else
            fill(b, tensor);
    }
    for (size_t head = 0; b->op.kind == SLUICE_OP_DELTA && head < HEADS; head++)
        tensor_floats(&b->op.delta.decay, 0)[head] = -0.1f;
    return tensor_scratch(scratch_bytes, &b->op.scratch, err) && give_memory(b, &b->op.scratch, err);
}

/* Each run takes the experts after those of the run before, which are the longest out of the caches. */
static void refresh(bench *b, size_t run) {
    const sluice_experts_op *op = &b->op.experts;
    for (size_t i = 0; b->op.kind == SLUICE_OP_EXPERTS && i < b->tokens * USED; i++)
        tensor_integers(&op->ids, 0)[i] = (int32_t)((run * USED + i) % op->gate.shape[2]);
    /* Rotated in place over and over, it would decay into subnormal numbers. */
    if (b->op.kind == SLUICE_OP_ROPE)
        fill(b, &b->op.rope.x);
}

/* Stops early once a run takes no more than `enough`. */
static bool time_runs(bench *b, const device *d, double enough, workload_timing *out, sluice_error *err) {
    double best = INFINITY, end = clock_seconds() + BUDGET_SECONDS;
    for (size_t run = 0; best > enough && (run < 2 || clock_seconds() < end); run++) {
        refresh(b, run);
        double start = clock_seconds();
        if (!device_run(d, &b->op, err))
            return false;
        double seconds = clock_seconds() - start;
        best = MIN(best, MAX(seconds, 1e-9));
    }
    op_cost cost = op_describe(b->op.kind)->cost(&b->op, b->depth);
    *out =
        (workload_timing){b->tokens, best, cost.operations / best, (cost.bytes + b->activation_bytes) / best};
    return true;
}

bool workload_time(device_set *set, const device *d, const workload *w, workload_timing *out,
                   sluice_error *err) {
    bool earlier = devices_use_threads(set, w->prefill), ok = true, keeps_up = true;
    *out = (workload_timing){0};
    for (uint32_t divisor = FIRST_DIVISOR; ok && keeps_up && divisor; divisor /= GROWTH) {
        bench b = {.op = {.size = sizeof b.op, .kind = w->kind}};
        shape(&b, w, divisor);
        uint64_t scratch_bytes;
        sluice_fault why_not;
        if (!device_supports(d, &b.op, &scratch_bytes, &why_not))
            break;
        double enough = divisor > 1 ? BUDGET_SECONDS / GROWTH : 0;
        ok = prepare(&b, scratch_bytes, err) && time_runs(&b, d, enough, out, err);
        keeps_up = out->seconds <= enough;
        arena_free(&b.memory);
    }
    devices_use_threads(set, earlier);
    return ok;
}
