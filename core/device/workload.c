/* Builds an op at a sixteenth, a quarter and then all of its size, for as long as the device keeps up. A
 * device with queues gets four times the tokens too, which it takes to fill a large GPU. */
#include "device/workload.h"

#include "base/clock.h"
#include "base/machine.h"
#include "device/link.h"
#include "formats/format.h"
#include "ops/fill.h"
#include "ops/reference.h"

#include <math.h>
#include <stdlib.h>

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
    FULL_SIZE = GROWTH * GROWTH,
    MOST_QUEUED = 256,
    DISTINCT_ROWS = 32
};

static const double BUDGET_SECONDS = 0.08;
/* Runs are queued together until they take this long, to hide the wait for the last. */
static const double BATCH_SECONDS = 0.002;

typedef struct {
    sluice_op op;
    const device *device;
    device_link *link;
    arena memory;
    size_t runs;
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

static void shape(bench *b, const workload *w, uint32_t size) {
    sluice_op *op = &b->op;
    uint32_t stream_rows =
        (uint32_t)(w->stream_bytes / FULL_SIZE * size / format_row_bytes(format_find(w->format), WIDTH));
    b->tokens = w->prefill ? PREFILL_TOKENS / FULL_SIZE * size : 1;
    b->depth = w->prefill ? PREFILL_DEPTH : DECODE_DEPTH;
    switch (w->kind) {
    case SLUICE_OP_EMBED:
        op->embed.table = tensor_make(w->format, WIDTH, MAX(PREFILL_TOKENS, b->tokens), 1);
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
    tensor->buffer =
        link_allocate(b->link, tensor_bytes(tensor), tensor->stride[tensor->shape[2] > 1], "a timing", err);
    return tensor->buffer;
}

static bool put(bench *b, const sluice_tensor *tensor, const void *from, uint64_t bytes, sluice_error *err) {
    return link_write(b->link, SLUICE_QUEUE_COMPUTE, place_of(tensor), from, bytes, err);
}

/* They count up, and start again at `limit`. */
static bool fill_indices(bench *b, const sluice_tensor *tensor, size_t limit, sluice_error *err) {
    size_t count = tensor_bytes(tensor) / sizeof(int32_t);
    int32_t *numbers = arena_alloc(&b->memory, count, sizeof *numbers, err);
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = (int32_t)(i % limit);
    return numbers && put(b, tensor, numbers, tensor_bytes(tensor), err);
}

/* Repeats a few random rows, since making them all would take too long. */
static bool fill_values(bench *b, const sluice_tensor *tensor, sluice_error *err) {
    sluice_tensor first =
        tensor_make(tensor->format, tensor->shape[0], MIN(tensor->shape[1], DISTINCT_ROWS), 1);
    uint64_t done = tensor_bytes(&first), bytes = tensor_bytes(tensor);
    first.buffer = allocate(done, 1, err);
    if (!first.buffer)
        return false;
    bool is_matrix =
        tensor->shape[0] >= HIDDEN && tensor->shape[1] >= HIDDEN && tensor->shape[1] != b->tokens;
    fill_random(&first, is_matrix ? 1 / sqrtf(WIDTH) : 1, &b->random);
    for (size_t head = 0; b->op.kind == SLUICE_OP_DELTA && tensor == &b->op.delta.decay && head < HEADS;
         head++)
        tensor_floats(&first, 0)[head] = -0.1f;
    bool ok = put(b, tensor, first.buffer, done, err);
    free(first.buffer);
    for (; ok && done < bytes; done *= 2)
        ok = link_copy(b->link, place_plus(place_of(tensor), done), place_of(tensor), MIN(done, bytes - done),
                       err);
    return ok;
}

/* There are more than the op has, for run_once to move along. */
static bool prepare_expert_ids(bench *b, sluice_error *err) {
    sluice_experts_op *op = &b->op.experts;
    sluice_tensor all = tensor_make(SLUICE_I32, USED, b->tokens + howmany(op->gate.shape[2], USED), 1);
    bool ok = give_memory(b, &all, err) && fill_indices(b, &all, op->gate.shape[2], err);
    op->ids.buffer = all.buffer;
    return ok;
}

static bool prepare_operand(bench *b, const op_operand *operand, sluice_error *err) {
    sluice_tensor *tensor = op_tensor(&b->op, operand);
    sluice_span span = {.count = (int32_t)b->tokens, .position = (int32_t)b->depth};
    if (!sluice_present(tensor))
        return true;
    if (b->op.kind == SLUICE_OP_EXPERTS && tensor == &b->op.experts.ids)
        return prepare_expert_ids(b, err);
    if (!give_memory(b, tensor, err))
        return false;
    if (!strcmp(operand->name, "spans"))
        return put(b, tensor, &span, sizeof span, err);
    return tensor->format == SLUICE_I32 ? fill_indices(b, tensor, SIZE_MAX, err)
                                        : fill_values(b, tensor, err);
}

static bool prepare(bench *b, uint64_t scratch_bytes, sluice_error *err) {
    const op_info *info = op_describe(b->op.kind);
    for (size_t i = 0; i < info->operand_count; i++)
        if (!prepare_operand(b, &info->operands[i], err))
            return false;
    return tensor_scratch(scratch_bytes, &b->op.scratch, err) &&
           (!scratch_bytes || give_memory(b, &b->op.scratch, err));
}

/* Each run takes the experts after those of the run before, which are the longest out of the caches. */
static bool run_once(bench *b, sluice_error *err) {
    sluice_experts_op *op = &b->op.experts;
    if (b->op.kind == SLUICE_OP_EXPERTS)
        op->ids.offset = b->runs * USED % op->gate.shape[2] * sizeof(int32_t);
    b->runs++;
    return device_run(b->device, &b->op, err);
}

static bool time_batch(bench *b, size_t count, double *seconds_each, sluice_error *err) {
    /* Rotated in place over and over, it would decay into subnormal numbers. */
    bool ok =
        (b->op.kind != SLUICE_OP_ROPE || fill_values(b, &b->op.rope.x, err)) && link_drain(b->link, err);
    double start = clock_seconds();
    for (size_t i = 0; ok && i < count; i++)
        ok = run_once(b, err);
    uint64_t ticket;
    ok = ok && link_signal(b->link, SLUICE_QUEUE_COMPUTE, &ticket, err) &&
         link_wait(b->link, SLUICE_QUEUE_COMPUTE, ticket, err);
    *seconds_each = MAX((clock_seconds() - start) / (double)count, 1e-9);
    return ok;
}

/* Stops early once a run takes no more than `enough`. */
static bool time_runs(bench *b, double enough, workload_timing *out, sluice_error *err) {
    double best = INFINITY, end = clock_seconds() + BUDGET_SECONDS;
    while (best > enough && (b->runs < 2 || clock_seconds() < end)) {
        double seconds, count = b->device->queues ? MIN(1 + BATCH_SECONDS / best, MOST_QUEUED) : 1;
        if (!time_batch(b, (size_t)count, &seconds, err))
            return false;
        best = MIN(best, seconds);
    }
    op_cost cost = op_describe(b->op.kind)->cost(&b->op, b->depth);
    *out =
        (workload_timing){b->tokens, best, cost.operations / best, (cost.bytes + b->activation_bytes) / best};
    return true;
}

bool workload_time(device_set *set, const device *d, const workload *w, workload_timing *out,
                   sluice_error *err) {
    *out = (workload_timing){0};
    device_link *link = link_open(set, d, LINK_SMALL_STAGING, err);
    if (!link)
        return false;
    bool earlier = devices_use_threads(set, w->prefill), ok = true, keeps_up = true;
    size_t own_buffers = link_buffer_count(link);
    uint32_t last_size = w->prefill && d->queues ? FULL_SIZE * GROWTH : FULL_SIZE;
    for (uint32_t size = 1; ok && keeps_up && size <= last_size; size *= GROWTH) {
        bench b = {.op = {.size = sizeof b.op, .kind = w->kind}, .device = d, .link = link};
        link_release_after(link, own_buffers);
        shape(&b, w, size);
        uint64_t scratch_bytes;
        sluice_fault why_not;
        if (!device_supports(d, &b.op, &scratch_bytes, &why_not))
            break;
        double enough = size < last_size ? BUDGET_SECONDS / GROWTH : 0;
        ok = prepare(&b, scratch_bytes, err) && time_runs(&b, enough, out, err);
        keeps_up = out->seconds <= enough;
        arena_free(&b.memory);
    }
    link_close(link);
    devices_use_threads(set, earlier);
    return ok;
}
