/* The memory extension. A handle is no address that a process can have, so a host that follows one faults. */
#include "simulated.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BUFFER_ALIGNMENT = 256, POISON = 0x7f /* NaN as F16, and huge as F32 and as an index */ };

/* The device's part of its handles. The low half is the block's index. */
static uintptr_t handle_base(const simulated *sim) {
    return UINT64_C(0x5151) << 48 | ((uintptr_t)sim >> 6 & 0xffff) << 32;
}

static block **find_entry(simulated *sim, void *handle) {
    uintptr_t index = (uintptr_t)handle - handle_base(sim);
    block **blocks = (block **)sim->blocks.data;
    return index < ITEM_COUNT(sim->blocks, block *) && blocks[index] ? &blocks[index] : NULL;
}

bool find_extent(simulated *sim, void *handle, uint64_t offset, uint64_t bytes, const char *what, extent *out,
                 sluice_fault *fault) {
    block **entry = find_entry(sim, handle);
    if (!entry) {
        violate(sim, fault, "%s is not in a buffer of this device", what);
        return false;
    }
    *out = (extent){*entry, offset, bytes};
    return (offset <= (*entry)->bytes && bytes <= (*entry)->bytes - offset) ||
           violate(sim, fault, "%s, %" PRIu64 " bytes at %" PRIu64 ", exceeds its buffer of %" PRIu64, what,
                   bytes, offset, (*entry)->bytes);
}

static bool describe(void *device, sluice_memory_info *info, sluice_fault *fault) {
    simulated *sim = device;
    bool ok = enter(sim, "describe", fault);
    if (ok) {
        *info = sim->settings.memory;
        info->free_bytes = info->total_bytes - sim->used_bytes;
    }
    return leave(sim, ok);
}

static bool add_block(simulated *sim, block described, void **handle, sluice_fault *fault) {
    block *added = malloc(sizeof *added);
    if (!added || !append(sim, &sim->blocks, &added, sizeof(block *))) {
        free(added);
        return refuse(fault, "out of host memory");
    }
    *added = described;
    if (!sim->live_blocks++)
        counters_reset(&sim->counted);
    sim->used_bytes += added->kind == BLOCK_DEVICE ? added->bytes : 0;
    sim->counted.allocations++;
    sim->counted.late_allocations += sim->counted.ops > 0;
    sim->counted.peak_bytes = MAX(sim->counted.peak_bytes, sim->used_bytes);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    *handle = (void *)(handle_base(sim) + ITEM_COUNT(sim->blocks, block *) - 1);
    return true;
}

static bool check_size(simulated *sim, sluice_buffer_kind kind, uint64_t bytes, uint64_t unit,
                       sluice_fault *fault) {
    const sluice_memory_info *memory = &sim->settings.memory;
    bool oversized = memory->largest_buffer && bytes > memory->largest_buffer;
    if (!bytes || (unit && (!oversized || bytes % unit)))
        return violate(sim, fault, "a buffer of %" PRIu64 " bytes has a unit of %" PRIu64, bytes, unit);
    if (oversized && (!unit || unit > memory->largest_buffer))
        return refuse(fault, "%" PRIu64 " bytes in one piece exceed the largest buffer", unit ? unit : bytes);
    return kind == SLUICE_BUFFER_STAGING || bytes <= memory->total_bytes - sim->used_bytes ||
           refuse(fault, "out of device memory");
}

static bool new_block(simulated *sim, sluice_buffer_kind kind, uint64_t bytes, void **address, void **handle,
                      sluice_fault *fault) {
    void *data;
    if (posix_memalign(&data, BUFFER_ALIGNMENT, bytes))
        return refuse(fault, "out of host memory");
    if (kind == SLUICE_BUFFER_DEVICE)
        memset(data, POISON, bytes);
    block made = {.kind = kind == SLUICE_BUFFER_STAGING ? BLOCK_STAGING : BLOCK_DEVICE, data, bytes};
    if (!add_block(sim, made, handle, fault))
        free(data);
    else if (made.kind == BLOCK_STAGING)
        *address = data;
    return *handle;
}

static void *allocate_buffer(void *device, sluice_buffer_kind kind, uint64_t bytes, uint64_t unit,
                             void **address, sluice_fault *fault) {
    void *handle = NULL;
    leave(device, enter(device, "allocate", fault) && check_size(device, kind, bytes, unit, fault) &&
                      new_block(device, kind, bytes, address, &handle, fault));
    return handle;
}

static bool check_import(simulated *sim, const uint8_t *address, uint64_t bytes, sluice_fault *fault) {
    if (!bytes || ((uintptr_t)address | bytes) % (uint64_t)getpagesize())
        return violate(sim, fault, "an import is not of whole pages");
    for (size_t i = 0; i < ITEM_COUNT(sim->blocks, block *); i++) {
        const block *other = ((block **)sim->blocks.data)[i];
        if (other && address < other->data + other->bytes && other->data < address + bytes)
            return violate(sim, fault, "an import overlaps another buffer");
    }
    return sim->settings.import == IMPORT_WORKS || refuse(fault, "this memory cannot be pinned");
}

static void *import(void *device, const void *address, uint64_t bytes, sluice_fault *fault) {
    void *handle = NULL;
    block imported = {.kind = BLOCK_IMPORT, (uint8_t *)address, bytes};
    leave(device, enter(device, "import", fault) && check_import(device, address, bytes, fault) &&
                      add_block(device, imported, &handle, fault));
    return handle;
}

static void free_block(simulated *sim, block **entry) {
    block *b = *entry;
    sim->live_blocks--;
    sim->used_bytes -= b->kind == BLOCK_DEVICE ? b->bytes : 0;
    if (b->kind != BLOCK_IMPORT)
        free(b->data);
    for (sluice_queue queue = 0; queue < SLUICE_QUEUES; queue++)
        buffer_free(&b->touches[queue]);
    free(b);
    *entry = NULL;
}

static void release(void *device, void *handle) {
    simulated *sim = device;
    pthread_mutex_lock(&sim->lock);
    block **entry = find_entry(sim, handle);
    for (sluice_queue queue = 0; entry && queue < SLUICE_QUEUES; queue++)
        if ((*entry)->last_use[queue] > sim->queues[queue].waited) {
            if (!has_failed(sim))
                violate(sim, NULL, "a buffer was released while queued work uses it");
            queues_settle(sim);
        }
    if (entry)
        free_block(sim, entry);
    else
        violate(sim, NULL, "what was released is not a buffer of this device");
    pthread_mutex_unlock(&sim->lock);
}

void release_leaked_blocks(simulated *sim) {
    if (sim->live_blocks || sim->live_recordings)
        violate(sim, NULL, "%" PRIu64 " buffers and %" PRIu64 " recordings were left at close",
                sim->live_blocks, sim->live_recordings);
    block **blocks = (block **)sim->blocks.data;
    for (size_t i = 0; i < ITEM_COUNT(sim->blocks, block *); i++)
        if (blocks[i])
            free_block(sim, &blocks[i]);
    buffer_free(&sim->blocks);
}

static bool queue_copy(simulated *sim, sluice_queue queue, const sluice_copy *c, sluice_fault *fault) {
    work step = {.kind = WORK_COPY};
    if (!find_extent(sim, c->to, c->to_offset, c->bytes, "a copy's target", &step.to, fault) ||
        !find_extent(sim, c->from, c->from_offset, c->bytes, "a copy's source", &step.from, fault))
        return false;
    if (!c->bytes || step.to.block->kind == BLOCK_IMPORT)
        return violate(sim, fault, "a copy is empty, or writes to an import");
    if (c->to == c->from && MAX(c->to_offset, c->from_offset) - MIN(c->to_offset, c->from_offset) < c->bytes)
        return violate(sim, fault, "a copy's ranges overlap");
    return queues_submit(sim, queue, &step, fault);
}

static bool copy_bytes(void *device, sluice_queue queue, const sluice_copy *copy, sluice_fault *fault) {
    return leave(device, enter(device, "copy", fault) && queue_copy(device, queue, copy, fault));
}

const sluice_memory_table simulated_memory = {
    sizeof simulated_memory, describe, allocate_buffer, import, release, copy_bytes};
