/* The clocked plugin's tables. CLOCKED_MACHINE names the machine file. */
#include "blank.h"
#include "clocked.h"
#include "device/described.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static described_machine machine;

static void *checked(void *allocated, sluice_fault *fault) {
    if (!allocated)
        *fault = (sluice_fault){"out of memory"};
    return allocated;
}

/* Memory. */

static bool describe(void *handle, sluice_memory_info *info, sluice_fault *fault) {
    (void)fault;
    const clocked *c = handle;
    *info = c->described->memory;
    info->free_bytes -= c->used_bytes;
    return true;
}

static void *new_buffer(clocked_buffer content, sluice_fault *fault) {
    clocked_buffer *made = checked(content.data == MAP_FAILED ? NULL : malloc(sizeof *made), fault);
    if (made)
        *made = content;
    return made;
}

static void *allocate_buffer(void *handle, sluice_buffer_kind kind, uint64_t bytes, uint64_t unit,
                             void **address, sluice_fault *fault) {
    (void)unit;
    clocked *c = handle;
    bool staging = kind == SLUICE_BUFFER_STAGING;
    if (!staging && bytes > c->described->memory.free_bytes - c->used_bytes)
        return checked(NULL, fault);
    void *data =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    void *made = new_buffer((clocked_buffer){data, bytes, staging ? MEMORY_STAGING : MEMORY_DEVICE}, fault);
    if (!made) {
        munmap(data, bytes);
        return NULL;
    }
    if (staging)
        *address = data;
    else
        c->used_bytes += bytes;
    return made;
}

static void *import(void *handle, const void *address, uint64_t bytes, sluice_fault *fault) {
    (void)handle;
    return new_buffer((clocked_buffer){(uint8_t *)address, bytes, MEMORY_IMPORT}, fault);
}

static void release(void *handle, void *released) {
    clocked_buffer *b = released;
    ((clocked *)handle)->used_bytes -= b->kind == MEMORY_DEVICE ? b->bytes : 0;
    if (b->kind != MEMORY_IMPORT)
        munmap(b->data, b->bytes);
    free(b);
}

static bool copy_bytes(void *handle, sluice_queue queue, const sluice_copy *copy, sluice_fault *fault) {
    (void)fault;
    const clocked_buffer *source = copy->from;
    uint8_t *to = ((clocked_buffer *)copy->to)->data + copy->to_offset,
            *from = source->data + copy->from_offset;
    /* The transfer queue carries only weights, and no op reads those. */
    if (queue == SLUICE_QUEUE_COMPUTE && !copy_if_blank(to, from, copy->bytes, source->kind == MEMORY_IMPORT))
        memcpy(to, from, copy->bytes);
    clocks_call(handle);
    clocks_copy(handle, queue, copy);
    return true;
}

/* Ops. */

typedef struct {
    size_t count;
    sluice_op ops[];
} recording;

static bool run_all(clocked *c, const sluice_op *ops, size_t count, sluice_fault *fault) {
    bool ok = true;
    clocks_call(c);
    for (const sluice_op *op = ops; ok && op < ops + count; op++)
        ok = routing_follow(c, op, fault) && clocks_op(c, op, fault);
    return ok;
}

static bool run(void *handle, const sluice_op *op, sluice_fault *fault) {
    return run_all(handle, op, 1, fault);
}

static void *record(void *handle, const sluice_op *ops, size_t count, sluice_fault *fault) {
    (void)handle;
    recording *made = checked(malloc(sizeof *made + count * sizeof *ops), fault);
    if (made) {
        made->count = count;
        memcpy(made->ops, ops, count * sizeof *ops);
    }
    return made;
}

static bool replay(void *handle, void *recorded, sluice_fault *fault) {
    const recording *r = recorded;
    return run_all(handle, r->ops, r->count, fault);
}

static void forget(void *handle, void *recorded) {
    (void)handle;
    free(recorded);
}

/* Devices. */

static bool enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    const char *path = getenv("CLOCKED_MACHINE");
    sluice_error err = {"CLOCKED_MACHINE is not set"};
    if (!machine.count && !(path && machine_file_read(path, &machine, &err))) {
        snprintf(fault->message, sizeof fault->message, "%.250s", err.message);
        return false;
    }
    if (index < machine.count)
        *info = machine.devices[index].info;
    return index < machine.count;
}

static void *open_device(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    (void)host, (void)variant;
    clocked *c = checked(malloc(sizeof *c), fault);
    if (c)
        *c = (clocked){.described = &machine.devices[index],
                       .memory_table = {sizeof c->memory_table, describe, allocate_buffer,
                                        getenv("CLOCKED_NO_IMPORT") ? NULL : import, release, copy_bytes}};
    clocks_set_host(&machine_file_device(&machine, "cpu")->rates);
    return c;
}

static void close_device(void *handle) {
    clocked *c = handle;
    for (sluice_queue queue = 0; queue < SLUICE_QUEUES; queue++)
        buffer_free(&c->tickets[queue]);
    free(c);
}

static bool supports(void *handle, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    return described_backend.supports(handle, op, scratch_bytes, why_not);
}

static const void *extension(void *handle, const char *name, uint32_t version) {
    static const sluice_replay_table replays = {sizeof replays, record, replay, forget};
    clocked *c = handle;
    const char *names[] = {SLUICE_MEMORY, SLUICE_QUEUEING, SLUICE_REPLAY, SLUICE_TIMESTAMPS};
    const void *tables[] = {&c->memory_table, &clocked_queues, &replays, &clocked_timestamps};
    for (size_t i = 0; version == 1 && !is_host(c) && i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i]))
            return tables[i];
    return NULL;
}

const sluice_backend *sluice_plugin_entry(void) {
    static const sluice_backend table = {sizeof table, SLUICE_ABI_MAJOR, SLUICE_ABI_MINOR, "clocked",
                                         enumerate,    open_device,      close_device,     supports,
                                         run,          extension};
    return &table;
}
