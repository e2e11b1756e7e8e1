/* Builds an op at a sixteenth, a quarter and then all of its size, for as long as the device keeps up. A
 * device with queues gets four times the tokens too, which it takes to fill a large GPU. */
#include "device/workload.h"

#include "base/clock.h"
#include "base/machine.h"
#include "device/link.h"
#include "device/typical.h"
#include "ops/fill.h"
#include "ops/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GROWTH = 4, MOST_QUEUED = 256, DISTINCT_ROWS = 32 };
static const double BUDGET_SECONDS = 0.08;
/* Runs are queued together until they take this long, to hide the wait for the last. */
static const double BATCH_SECONDS = 0.002;

typedef struct {
    typical_op typical;
    const device *device;
    device_link *link;
    arena memory;
    size_t runs;
    uint64_t random;

} bench;

uint64_t workload_stream_bytes(void) {
    uint64_t wanted = 4 * machine_cache_bytes(), affordable = machine_available_memory() / 4;
    return MIN(MAX(wanted, 128 * MIB), MIN(affordable, GIB));
}

static bool give_memory(bench *b, sluice_tensor *tensor, sluice_error *err) {
    tensor->buffer = link_allocate(b->link, tensor_bytes(tensor), tensor_unit(tensor), "a timing", err);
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
        tensor->shape[0] >= HIDDEN && tensor->shape[1] >= HIDDEN && tensor->shape[1] != b->typical.tokens;
    fill_random(&first, is_matrix ? 1 / sqrtf(WIDTH) : 1, &b->random);
    for (size_t head = 0;
         b->typical.op.kind == SLUICE_OP_DELTA && tensor == &b->typical.op.delta.decay && head < HEADS;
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
    sluice_experts_op *op = &b->typical.op.experts;
    sluice_tensor all =
        tensor_make(SLUICE_I32, USED, b->typical.tokens + howmany(op->gate.shape[2], USED), 1);
    bool ok = give_memory(b, &all, err) && fill_indices(b, &all, op->gate.shape[2], err);
    op->ids.buffer = all.buffer;
    return ok;
}

static bool prepare_operand(bench *b, const op_operand *operand, sluice_error *err) {
    sluice_tensor *tensor = op_tensor(&b->typical.op, operand);
    sluice_span span = {.count = (int32_t)b->typical.tokens, .position = (int32_t)b->typical.depth};
    if (!sluice_present(tensor))
        return true;
    if (b->typical.op.kind == SLUICE_OP_EXPERTS && tensor == &b->typical.op.experts.ids)
        return prepare_expert_ids(b, err);
    if (!give_memory(b, tensor, err))
        return false;
    if (!strcmp(operand->name, "spans"))
        return put(b, tensor, &span, sizeof span, err);
    return tensor->format == SLUICE_I32 ? fill_indices(b, tensor, SIZE_MAX, err)
                                        : fill_values(b, tensor, err);
}

static bool prepare(bench *b, uint64_t scratch_bytes, sluice_error *err) {
    const op_info *info = op_describe(b->typical.op.kind);
    for (size_t i = 0; i < info->operand_count; i++)
        if (!prepare_operand(b, &info->operands[i], err))
            return false;
    return tensor_scratch(scratch_bytes, &b->typical.op.scratch, err) &&
           (!scratch_bytes || give_memory(b, &b->typical.op.scratch, err));
}

/* Each run takes the experts after those of the run before, which are the longest out of the caches. */
static bool run_once(bench *b, sluice_error *err) {
    sluice_experts_op *op = &b->typical.op.experts;
    if (b->typical.op.kind == SLUICE_OP_EXPERTS)
        op->ids.offset = b->runs * USED % op->gate.shape[2] * sizeof(int32_t);
    b->runs++;
    return device_run(b->device, &b->typical.op, err);
}

static bool time_batch(bench *b, size_t count, double *seconds_each, sluice_error *err) {
    /* Rotated in place over and over, it would decay into subnormal numbers. */
    bool ok = (b->typical.op.kind != SLUICE_OP_ROPE || fill_values(b, &b->typical.op.rope.x, err)) &&
              link_drain(b->link, err);
    double start = clock_seconds();
    for (size_t i = 0; ok && i < count; i++)
        ok = run_once(b, err);
    ok = ok && link_finish(b->link, SLUICE_QUEUE_COMPUTE, err);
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
    op_cost cost = op_describe(b->typical.op.kind)->cost(&b->typical.op, b->typical.depth);
    *out = (workload_timing){b->typical.tokens, best, cost.operations / best,
                             (cost.bytes + b->typical.activation_bytes) / best};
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
        bench b = {.device = d, .link = link};
        link_release_after(link, own_buffers);
        typical_shape(&b.typical, w, size);
        uint64_t scratch_bytes;
        sluice_fault why_not;
        if (!device_supports(d, &b.typical.op, &scratch_bytes, &why_not))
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
