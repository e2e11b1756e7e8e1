/* The memory extension. Shaders reach buffers by address. A buffer beyond one allocation's limit is kept in
 * parts, which they look up in a directory. */
#include "gpu.h"

#include <stdlib.h>
#include <unistd.h>

/* Drivers that report more have not always kept their word. */
#define LARGEST_TRUSTED (UINT64_C(4095) << 20)
/* For pipelines, command buffers and the driver itself. */
#define RESERVED (UINT64_C(192) << 20)
#define MOST_OVERLAP (UINT64_C(16) << 20)

typedef enum { ON_DEVICE, FOR_STAGING, IMPORTED } memory_kind;

uint64_t memory_largest_buffer(const gpu *g) {
    return MIN(g->adapter.largest_allocation, LARGEST_TRUSTED) & ~UINT64_C(255);
}

static uint32_t main_heap(const gpu *g) {
    const VkPhysicalDeviceMemoryProperties *memory = &g->adapter.memory;
    uint32_t best = 0;
    uint64_t largest = 0;
    for (uint32_t i = 0; i < memory->memoryHeapCount; i++)
        if (memory->memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT &&
            memory->memoryHeaps[i].size > largest)
            largest = memory->memoryHeaps[best = i].size;
    return best;
}

uint64_t memory_total(const gpu *g) {
    uint64_t all = 0;
    for (uint32_t i = 0; i < g->adapter.memory.memoryHeapCount; i++)
        all += g->adapter.unified || i == main_heap(g) ? g->adapter.memory.memoryHeaps[i].size : 0;
    return all;
}

static bool describe(void *device, sluice_memory_info *info, sluice_fault *fault) {
    (void)fault;
    const gpu *g = device;
    uint64_t budget = memory_total(g), used = g->allocated;
    if (g->adapter.has_budget && !g->adapter.unified) {
        VkPhysicalDeviceMemoryBudgetPropertiesEXT now = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
        VkPhysicalDeviceMemoryProperties2 all = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &now};
        vkGetPhysicalDeviceMemoryProperties2(g->adapter.physical, &all);
        budget = MIN(budget, now.heapBudget[main_heap(g)]);
        used = MAX(used, now.heapUsage[main_heap(g)]);
    }
    *info = (sluice_memory_info){.total_bytes = memory_total(g),
                                 .free_bytes = budget - MIN(budget, used + RESERVED),
                                 .largest_buffer = memory_largest_buffer(g),
                                 .unified = g->adapter.unified,
                                 .reads_imported = g->adapter.unified && g->adapter.imports};
    return true;
}

/* Higher is better, and 0 will not do. A separate GPU's buffers never spill into the host's memory, where
 * they would be slow without anyone knowing. */
static int rate_type(const gpu *g, memory_kind kind, uint32_t type) {
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                                cached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
                                shared = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                         VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkMemoryType t = g->adapter.memory.memoryTypes[type];
    if (t.propertyFlags & ~(local | cached | shared))
        return 0;
    if (kind == ON_DEVICE && t.propertyFlags & local && t.heapIndex == main_heap(g))
        return t.propertyFlags & shared ? 2 : 3;
    if (kind == ON_DEVICE)
        return g->adapter.unified;
    if ((t.propertyFlags & shared) != shared) /* nothing here flushes the host's writes */
        return 0;
    return t.propertyFlags & cached ? 3 : t.propertyFlags & local ? 1 : 2;
}

static bool allocate_best_type(const gpu *g, memory_kind kind, uint32_t types, VkMemoryAllocateInfo *request,
                               VkDeviceMemory *memory, sluice_fault *fault) {
    VkResult result = kind == IMPORTED ? VK_ERROR_INVALID_EXTERNAL_HANDLE : VK_ERROR_OUT_OF_DEVICE_MEMORY;
    const VkPhysicalDeviceMemoryProperties *offered = &g->adapter.memory;
    for (int rating = 3; rating; rating--)
        for (uint32_t type = 0; type < offered->memoryTypeCount; type++) {
            /* A driver need not notice a request that is larger than its heap. */
            if (!(types >> type & 1) || rate_type(g, kind, type) != rating ||
                request->allocationSize > offered->memoryHeaps[offered->memoryTypes[type].heapIndex].size)
                continue;
            VkDeviceMemory made;
            request->memoryTypeIndex = type;
            result = vkAllocateMemory(g->device, request, NULL, &made);
            if (result == VK_SUCCESS) {
                *memory = made;
                return true;
            }
        }
    return succeeded(result, kind == IMPORTED ? "import memory" : "allocate memory", fault);
}

static bool importable_types(const gpu *g, const void *host, uint32_t *types, sluice_fault *fault) {
    VkMemoryHostPointerPropertiesEXT properties = {.sType =
                                                       VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    PFN_vkGetMemoryHostPointerPropertiesEXT ask =
        (PFN_vkGetMemoryHostPointerPropertiesEXT)vkGetDeviceProcAddr(g->device,
                                                                     "vkGetMemoryHostPointerPropertiesEXT");
    bool ok =
        succeeded(ask(g->device, VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT, host, &properties),
                  "import memory", fault);
    *types &= properties.memoryTypeBits;
    return ok;
}

static bool make_buffer(const gpu *g, memory_kind kind, uint64_t bytes, VkBuffer *buffer,
                        sluice_fault *fault) {
    VkExternalMemoryBufferCreateInfo external = {
        .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
        .handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT};
    VkBufferCreateInfo create = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                 .pNext = kind == IMPORTED ? &external : NULL,
                                 .size = roundup(bytes, sizeof(uint32_t)), /* shaders read whole words */
                                 .usage = BUFFER_USAGE,
                                 .sharingMode = g->families[0] == g->families[1] ? VK_SHARING_MODE_EXCLUSIVE
                                                                                 : VK_SHARING_MODE_CONCURRENT,
                                 .queueFamilyIndexCount = SLUICE_QUEUES,
                                 .pQueueFamilyIndices = g->families};
    return CREATE(Buffer, g->device, &create, buffer, "make a buffer", fault);
}

static bool make_part(const gpu *g, memory_kind kind, uint64_t bytes, const void *host, buffer_part *part,
                      sluice_fault *fault) {
    if (!make_buffer(g, kind, bytes, &part->buffer, fault))
        return false;
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(g->device, part->buffer, &needs);
    VkImportMemoryHostPointerInfoEXT import = {.sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
                                               .handleType =
                                                   VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
                                               .pHostPointer = (void *)host};
    VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                       .pNext = host ? &import : NULL,
                                       .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo request = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .pNext = &flags, .allocationSize = needs.size};
    if (host && needs.size != bytes)
        return FAIL(fault, "the driver imports only larger pieces of memory");
    if ((host && !importable_types(g, host, &needs.memoryTypeBits, fault)) ||
        !allocate_best_type(g, kind, needs.memoryTypeBits, &request, &part->memory, fault) ||
        !succeeded(vkBindBufferMemory(g->device, part->buffer, part->memory, 0), "bind memory", fault))
        return false;
    VkBufferDeviceAddressInfo which = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                       .buffer = part->buffer};
    part->address = vkGetBufferDeviceAddress(g->device, &which);
    return true;
}

static void release(void *device, void *handle) {
    gpu *g = device;
    gpu_buffer *buffer = handle;
    if (*g->failure.message)
        vkDeviceWaitIdle(g->device);
    for (uint32_t i = 0; i < buffer->part_count; i++) {
        vkDestroyBuffer(g->device, buffer->parts[i].buffer, NULL);
        vkFreeMemory(g->device, buffer->parts[i].memory, NULL);
        if (buffer->first_entry >= 0)
            g->directory_used[buffer->first_entry + i] = false;
    }
    g->allocated -= buffer->counted;
    free(buffer);
}

static gpu_buffer *make_parts(gpu *g, memory_kind kind, uint64_t bytes, uint64_t part_bytes, uint64_t overlap,
                              const uint8_t *host, sluice_fault *fault) {
    uint64_t count = howmany(bytes, part_bytes);
    if (count > MOST_PARTS) {
        explain(fault, "that is more than %d of the device's largest allocation", MOST_PARTS);
        return NULL;
    }
    gpu_buffer *buffer = allocate_host(1, sizeof *buffer + count * sizeof *buffer->parts, fault);
    if (!buffer)
        return NULL;
    *buffer = (gpu_buffer){kind == ON_DEVICE ? bytes : 0, part_bytes, overlap, (uint32_t)count, -1};
    g->allocated += buffer->counted;
    for (uint64_t i = 0, at = 0; i < count; i++, at += part_bytes)
        if (!make_part(g, kind, MIN(part_bytes + overlap, bytes - at), host ? host + at : NULL,
                       &buffer->parts[i], fault)) {
            release(g, buffer);
            return NULL;
        }
    return buffer;
}

bool memory_write_constants(gpu *g, uint64_t offset, const void *data, uint64_t bytes, sluice_fault *fault) {
    command_list *list = queue_commands(g, SLUICE_QUEUE_COMPUTE, fault);
    if (!list)
        return false;
    commands_step(list, &(memory_use){g->constants, offset, offset + bytes, true}, 1);
    vkCmdUpdateBuffer(list->commands, g->constants->parts[0].buffer, offset, bytes, data);
    /* That ends the list, so dispatches need not name the constants among what they read. */
    return queue_added(g, SLUICE_QUEUE_COMPUTE, true, fault);
}

static bool list_in_directory(gpu *g, gpu_buffer *buffer, sluice_fault *fault) {
    uint32_t count = buffer->part_count, end = 0;
    for (uint32_t run = 0; run < count; end++) {
        if (end == MOST_PARTS)
            return FAIL(fault, "buffers beyond the device's largest allocation have over %d parts",
                        MOST_PARTS);
        run = g->directory_used[end] ? 0 : run + 1;
    }
    directory_entry *entries = allocate_host(count, sizeof *entries, fault);
    if (!entries)
        return false;
    buffer->first_entry = (int32_t)(end - count);
    for (uint32_t i = 0; i < count; i++) {
        g->directory_used[buffer->first_entry + i] = true;
        entries[i] = (directory_entry){.end = (i + 1) * buffer->part_bytes,
                                       .shift = buffer->parts[i].address - i * buffer->part_bytes,
                                       .per_byte = 0.99999f / (float)buffer->part_bytes};
    }
    bool ok = memory_write_constants(g, buffer->first_entry * sizeof *entries, entries,
                                     count * sizeof *entries, fault);
    free(entries);
    return ok;
}

static void *allocate(void *device, sluice_buffer_kind kind, uint64_t bytes, uint64_t unit, void **address,
                      sluice_fault *fault) {
    gpu *g = device;
    bool staging = kind == SLUICE_BUFFER_STAGING;
    uint64_t largest = memory_largest_buffer(g);
    if (bytes > largest && (staging || !unit || unit > largest)) {
        explain(fault, "the device's largest allocation is %.1f MiB", (double)largest / (1 << 20));
        return NULL;
    }
    gpu_buffer *buffer = make_parts(g, staging ? FOR_STAGING : ON_DEVICE, bytes,
                                    bytes > largest ? largest / unit * unit : bytes, 0, NULL, fault);
    if (!buffer)
        return NULL;
    if (staging ? succeeded(vkMapMemory(g->device, buffer->parts[0].memory, 0, VK_WHOLE_SIZE, 0, address),
                            "map memory", fault)
                : buffer->part_count == 1 || list_in_directory(g, buffer, fault))
        return buffer;
    release(g, buffer);
    return NULL;
}

/* Where an import's rows end is not known, so each part reaches some way into the next. */
static void *import(void *device, const void *address, uint64_t bytes, sluice_fault *fault) {
    gpu *g = device;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), largest = memory_largest_buffer(g) / page * page;
    uint64_t overlap = bytes > largest ? MIN(largest / 4 / page * page, MOST_OVERLAP) : 0;
    if (!g->adapter.imports) {
        explain(fault, "the driver cannot read the host's memory in place");
        return NULL;
    }
    gpu_buffer *buffer =
        make_parts(g, IMPORTED, bytes, MIN(bytes, largest - overlap), overlap, address, fault);
    if (!buffer || buffer->part_count == 1 || list_in_directory(g, buffer, fault))
        return buffer;
    release(g, buffer);
    return NULL;
}

static bool copy(void *device, sluice_queue queue, const sluice_copy *c, sluice_fault *fault) {
    const gpu_buffer *to = c->to, *from = c->from;
    command_list *list = queue_commands(device, queue, fault);
    if (!list)
        return false;
    const memory_use uses[] = {{to, c->to_offset, c->to_offset + c->bytes, true},
                               {from, c->from_offset, c->from_offset + c->bytes, false}};
    commands_step(list, uses, COUNT_OF(uses));
    for (uint64_t done = 0; done < c->bytes;) {
        uint64_t source = c->from_offset + done, target = c->to_offset + done;
        VkBufferCopy region = {.srcOffset = source % from->part_bytes, .dstOffset = target % to->part_bytes};
        region.size =
            MIN(c->bytes - done, MIN(from->part_bytes - region.srcOffset, to->part_bytes - region.dstOffset));
        vkCmdCopyBuffer(list->commands, from->parts[source / from->part_bytes].buffer,
                        to->parts[target / to->part_bytes].buffer, 1, &region);
        done += region.size;
    }
    return queue_added(device, queue, false, fault);
}

const sluice_memory_table memory_table = {sizeof memory_table, describe, allocate, import, release, copy};
