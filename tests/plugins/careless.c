/* The simulated device with the one flaw that the variable CARELESS names, for the checks to find. */
#include "sluice_extensions.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static sluice_backend sound;
static sluice_memory_table memory;
static sluice_queue_table queues;
static sluice_replay_table replay;
static sluice_timestamp_table timestamps;

static bool has(const char *flaw) {
    const char *chosen = getenv("CARELESS");
    return chosen && !strcmp(chosen, flaw);
}

static bool copy(void *device, sluice_queue queue, const sluice_copy *what, sluice_fault *fault) {
    sluice_copy done = *what;
    done.from_offset -= has("aligns-copies") ? done.from_offset % 2 : 0;
    return memory.copy(device, queue, &done, fault);
}

static bool order(void *device, sluice_queue queue, uint64_t ticket, sluice_fault *fault) {
    return has("ignores-order") || queues.order(device, queue, ticket, fault);
}

static bool reached_at(void *device, sluice_queue queue, uint64_t ticket, double *seconds,
                       sluice_fault *fault) {
    bool ok = timestamps.reached_at(device, queue, ticket, seconds, fault);
    *seconds *= has("counts-nanoseconds") ? 1e9 : 1;
    return ok;
}

static void *record(void *device, const sluice_op *ops, size_t count, sluice_fault *fault) {
    sluice_op *kept = malloc(count * sizeof *kept);
    size_t kept_count = 0;
    for (size_t i = 0; kept && i < count; i++)
        if (!has("fuses-a-rope-away") || !i || ops[i].kind != SLUICE_OP_ROPE ||
            ops[i - 1].kind != SLUICE_OP_ROPE)
            kept[kept_count++] = ops[i];
    void *recording = kept ? replay.record(device, kept, kept_count, fault) : NULL;
    free(kept);
    return recording;
}

static bool run(void *device, const sluice_op *op, sluice_fault *fault) {
    sluice_op done = *op;
    if (has("scales-scores") && op->kind == SLUICE_OP_ATTENTION)
        done.attention.scale *= 3;
    if (!sound.run(device, &done, fault))
        return false;
    if (!has("writes-an-input") || op->kind != SLUICE_OP_NORM)
        return true;
    const sluice_norm_op *norm = &op->norm;
    sluice_copy back = {norm->x.buffer, norm->out.buffer, norm->x.offset, norm->out.offset, sizeof(float)};
    return memory.copy(device, SLUICE_QUEUE_COMPUTE, &back, fault);
}

/* Keeps the sound table, and returns a copy in which one call is ours. */
#define WRAP(table_name, table, call)                    \
    if (found && !strcmp(name, table_name)) {            \
        static __typeof__(table) wrapped;                \
        wrapped = (table) = *(__typeof__(table) *)found; \
        wrapped.call = call;                             \
        return &wrapped;                                 \
    }

static const void *extension(void *device, const char *name, uint32_t version) {
    const void *found = sound.extension(device, name, version);
    WRAP(SLUICE_MEMORY, memory, copy)
    WRAP(SLUICE_QUEUEING, queues, order)
    WRAP(SLUICE_REPLAY, replay, record)
    WRAP(SLUICE_TIMESTAMPS, timestamps, reached_at)
    return found;
}

const sluice_backend *sluice_plugin_entry(void) {
    static sluice_backend table;
    void *library = dlopen(getenv("CARELESS_BASE"), RTLD_NOW);
    const sluice_backend *(*entry)(void) = library ? dlsym(library, "sluice_plugin_entry") : NULL;
    if (!entry || entry == sluice_plugin_entry)
        return NULL;
    table = sound = *entry();
    table.run = run;
    table.extension = extension;
    return &table;
}
