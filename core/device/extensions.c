/* A table that cannot be trusted refuses its device: running without it would pass host addresses to a device
 * that expects handles, or read results that are still queued. */
#include "device/extensions.h"

/* The size of a table's first version, which ends at this call. */
#define THROUGH(table, last) (offsetof(table, last) + sizeof((table *)0)->last)

static const void *find(const device *d, const char *name) {
    const sluice_backend *backend = d->backend;
    bool has_any = backend->size >= THROUGH(sluice_backend, extension) && backend->extension;
    return has_any ? backend->extension(d->handle, name, 1) : NULL;
}

static bool check_size(const char *name, uint32_t size, size_t required, sluice_error *err) {
    return size >= required ||
           FAIL(err, "its %s table has %u bytes, fewer than the %zu required; set size to the table's sizeof",
                name, size, required);
}

static bool check_calls(const char *name, bool all_there, const char *calls, sluice_error *err) {
    return all_there || FAIL(err, "its %s table lacks %s", name, calls);
}

static bool check_basis(const char *name, const void *basis, const char *basis_name, sluice_error *err) {
    return basis ||
           FAIL(err, "it has a %s table, but not the %s table that this builds on", name, basis_name);
}

static bool check_memory(const sluice_memory_table *t, sluice_error *err) {
    return check_size(SLUICE_MEMORY, t->size, THROUGH(sluice_memory_table, copy), err) &&
           check_calls(SLUICE_MEMORY, t->describe && t->allocate && t->release && t->copy,
                       "one of describe, allocate, release and copy", err);
}

static bool check_queues(const device *d, const sluice_queue_table *t, sluice_error *err) {
    return check_basis(SLUICE_QUEUEING, d->memory, SLUICE_MEMORY, err) &&
           check_size(SLUICE_QUEUEING, t->size, THROUGH(sluice_queue_table, order), err) &&
           check_calls(SLUICE_QUEUEING, t->signal && t->wait && t->order, "one of signal, wait and order",
                       err);
}

static bool check_replay(const device *d, const sluice_replay_table *t, sluice_error *err) {
    return check_basis(SLUICE_REPLAY, d->queues, SLUICE_QUEUEING, err) &&
           check_size(SLUICE_REPLAY, t->size, THROUGH(sluice_replay_table, forget), err) &&
           check_calls(SLUICE_REPLAY, t->record && t->replay && t->forget, "one of record, replay and forget",
                       err);
}

static bool check_timestamps(const device *d, const sluice_timestamp_table *t, sluice_error *err) {
    return check_basis(SLUICE_TIMESTAMPS, d->queues, SLUICE_QUEUEING, err) &&
           check_size(SLUICE_TIMESTAMPS, t->size, THROUGH(sluice_timestamp_table, reached_at), err) &&
           check_calls(SLUICE_TIMESTAMPS, t->reached_at, "reached_at", err);
}

static bool check_rounding(const sluice_rounding_table *t, sluice_error *err) {
    return check_size(SLUICE_ROUNDING, t->size, THROUGH(sluice_rounding_table, significant_bits), err) &&
           check_calls(SLUICE_ROUNDING, t->significant_bits, "significant_bits", err);
}

bool extensions_find(device *d, sluice_error *err) {
    d->memory = find(d, SLUICE_MEMORY);
    d->queues = find(d, SLUICE_QUEUEING);
    d->replay = find(d, SLUICE_REPLAY);
    d->timestamps = find(d, SLUICE_TIMESTAMPS);
    d->rounding = find(d, SLUICE_ROUNDING);
    return (!d->memory || check_memory(d->memory, err)) && (!d->queues || check_queues(d, d->queues, err)) &&
           (!d->replay || check_replay(d, d->replay, err)) &&
           (!d->timestamps || check_timestamps(d, d->timestamps, err)) &&
           (!d->rounding || check_rounding(d->rounding, err));
}
