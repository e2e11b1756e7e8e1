/* A stand-in for a backend, with which a plan can be made for a machine that is not here. */
#include "device/described.h"

#include <string.h>

enum { HALF_BYTES = 2, ASSIGNMENT_BYTES = 16, ATTENTION_PARTS = 32, FEW_TOKENS = 32 };

static uint64_t elements(const sluice_tensor *tensor) {
    return (uint64_t)tensor->shape[0] * tensor->shape[1];
}

/* About what real backends take: 16-bit inputs for the products, and partial results in attention. */
static uint64_t typical_scratch(const sluice_op *op) {
    const sluice_experts_op *experts = &op->experts;
    const sluice_tensor *queries = &op->attention.q;
    switch (op->kind) {
    case SLUICE_OP_LINEAR:
        return HALF_BYTES * elements(&op->linear.x);
    case SLUICE_OP_EXPERTS:
        return HALF_BYTES * elements(&experts->x) +
               MAX(elements(&experts->ids), experts->x.shape[1]) *
                   (HALF_BYTES * (uint64_t)experts->gate.shape[1] + ASSIGNMENT_BYTES);
    case SLUICE_OP_ATTENTION:
        return sizeof(float) * ATTENTION_PARTS * queries->shape[0] * MIN(queries->shape[1], FEW_TOKENS);
    default:
        return 0;
    }
}

static bool supports(void *handle, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    (void)handle, (void)why_not;
    *scratch_bytes = typical_scratch(op);
    return true;
}

static bool run(void *handle, const sluice_op *op, sluice_fault *fault) {
    (void)handle, (void)op;
    *fault = (sluice_fault){"it is only described"};
    return false;
}

static bool describe(void *handle, sluice_memory_info *info, sluice_fault *fault) {
    (void)fault;
    *info = ((const described_device *)handle)->memory;
    return true;
}

static void *refuse_buffer(void *handle, sluice_buffer_kind kind, uint64_t bytes, uint64_t unit,
                           void **address, sluice_fault *fault) {
    (void)kind, (void)bytes, (void)unit, (void)address;
    run(handle, NULL, fault);
    return NULL;
}

static void *refuse_import(void *handle, const void *address, uint64_t bytes, sluice_fault *fault) {
    (void)address;
    return refuse_buffer(handle, SLUICE_BUFFER_DEVICE, bytes, 0, NULL, fault);
}

static bool refuse_signal(void *handle, sluice_queue queue, uint64_t *ticket, sluice_fault *fault) {
    (void)queue, (void)ticket;
    return run(handle, NULL, fault);
}

bool described_open(device *d) {
    /* With no buffer and no ticket to be had, the tables' other functions cannot be called. */
    static const sluice_memory_table memory = {sizeof memory, describe, refuse_buffer,
                                               .import = refuse_import};
    static const sluice_queue_table queues = {sizeof queues, .signal = refuse_signal};
    d->handle = (void *)d->described;
    d->memory = d->info.kind == SLUICE_DEVICE_CPU ? NULL : &memory;
    d->queues = d->memory ? &queues : NULL;
    return true;
}

static void close_nothing(void *handle) {
    (void)handle;
}

const sluice_backend described_backend = {.size = sizeof described_backend,
                                          .name = "described",
                                          .close = close_nothing,
                                          .supports = supports,
                                          .run = run};

bool described_add(plugin_list *list, const char *path, const described_machine *machine, sluice_error *err) {
    plugin *p = arena_alloc(&list->memory, 1, sizeof *p, err), **end = &list->first;
    if (!p)
        return false;
    *p = (plugin){.path = arena_text(&list->memory, path, strlen(path), err),
                  .backend = &described_backend,
                  .devices = arena_alloc(&list->memory, machine->count, sizeof *p->devices, err)};
    if (!p->path || !p->devices)
        return false;
    for (const described_device *d = machine->devices; d < machine->devices + machine->count; d++)
        if (!plugins_find_device(list, d->info.name))
            p->devices[p->device_count++] = d->info;
    while (*end)
        end = &(*end)->next;
    *end = p;
    return true;
}
