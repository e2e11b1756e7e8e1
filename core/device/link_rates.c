/* Times the way to a device that has its own memory: large copies, small ones, and the queueing of ops. */
#include "base/clock.h"
#include "device/link.h"
#include "device/rates.h"
#include "ops/ops.h"

#include <math.h>
#include <string.h>

enum { TINY_WIDTH = 256, TINY_BYTES = TINY_WIDTH * sizeof(float), QUEUED_OPS = 64, MOST_TRIALS = 32 };
#define LARGE_COPY (32 * MIB)
static const double BUDGET_SECONDS = 0.03;

typedef struct {
    const device *device;
    device_link *link;
    sluice_copy upload;
    sluice_op tiny;
} link_bench;

typedef bool trial(const link_bench *b, sluice_error *err);

/* Not through link_write, whose own copy on the host would be timed too. */
static bool upload(const link_bench *b, sluice_error *err) {
    return link_queue_copy(b->link, SLUICE_QUEUE_TRANSFER, (place){b->upload.to, 0},
                           (place){b->upload.from, 0}, b->upload.bytes, err) &&
           link_finish(b->link, SLUICE_QUEUE_TRANSFER, err);
}

static bool round_trip(const link_bench *b, sluice_error *err) {
    float row[TINY_WIDTH] = {0};
    place there = {b->upload.to, 0};
    return link_write(b->link, SLUICE_QUEUE_COMPUTE, there, row, sizeof row, err) &&
           link_read(b->link, row, there, sizeof row, err) && link_finish_reads(b->link, err);
}

static bool tiny_ops(const link_bench *b, sluice_error *err) {
    bool ok = true;
    for (int i = 0; ok && i < QUEUED_OPS; i++)
        ok = device_run(b->device, &b->tiny, err);
    return ok && link_finish(b->link, SLUICE_QUEUE_COMPUTE, err);
}

static bool best_seconds(const link_bench *b, trial *run, double *best, sluice_error *err) {
    double end = clock_seconds() + BUDGET_SECONDS;
    *best = INFINITY;
    for (int i = 0; i < MOST_TRIALS && (i < 2 || clock_seconds() < end); i++) {
        double start = clock_seconds();
        if (!run(b, err))
            return false;
        *best = fmin(*best, fmax(clock_seconds() - start, 1e-9));
    }
    return true;
}

/* A norm over the zeros that were uploaded. False if the device declines it, or wants scratch. */
static bool shape_tiny_op(link_bench *b) {
    sluice_tensor x = tensor_make(SLUICE_F32, TINY_WIDTH, 1, 1);
    x.buffer = b->upload.to;
    b->tiny = (sluice_op){.size = sizeof b->tiny, .kind = SLUICE_OP_NORM, .norm = {x, x, x, 1}};
    b->tiny.norm.out.offset = TINY_BYTES;
    uint64_t scratch_bytes;
    sluice_fault why_not;
    return device_supports(b->device, &b->tiny, &scratch_bytes, &why_not) && !scratch_bytes;
}

static bool time_link(link_bench *b, const sluice_memory_info *memory, device_rates *out, sluice_error *err) {
    uint64_t bytes = MIN(LARGE_COPY, memory->largest_buffer ? memory->largest_buffer : LARGE_COPY);
    bytes = MAX(memory->unified ? bytes : MIN(bytes, memory->free_bytes / 2), 2 * (uint64_t)TINY_BYTES);
    void *staged;
    b->upload = (sluice_copy){.to = link_allocate(b->link, bytes, 0, "a timing", err), .bytes = bytes};
    b->upload.from = b->upload.to ? link_allocate_staging(b->link, bytes, &staged, err) : NULL;
    if (!b->upload.from)
        return false;
    memset(staged, 0, bytes);
    double upload_seconds, ops_seconds = 0;
    if (!best_seconds(b, upload, &upload_seconds, err) ||
        !best_seconds(b, round_trip, &out->round_trip_seconds, err) ||
        (shape_tiny_op(b) && !best_seconds(b, tiny_ops, &ops_seconds, err)))
        return false;
    out->link_bytes_per_second = (double)bytes / upload_seconds;
    out->op_seconds = ops_seconds / QUEUED_OPS;
    return true;
}

bool device_measure_link(const device_set *set, const device *d, device_rates *out, sluice_error *err) {
    sluice_memory_info memory;
    link_bench b = {.device = d, .link = link_open(set, d, LINK_SMALL_STAGING, err)};
    bool ok = b.link && device_describe_memory(d, &memory, err) && time_link(&b, &memory, out, err);
    link_close(b.link);
    return ok;
}
