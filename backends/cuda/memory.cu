/* The memory extension: buffers, and copies among them. */
#include "extensions.cuh"

#include <stdlib.h>

/* Kernels are loaded on first use, and graphs and cuBLAS take memory too. */
static const uint64_t RESERVE_BYTES = 384 << 20;

/* A step's small copies go by a kernel, since the copy engine may be busy with megabytes of experts. */
enum { MOST_BYTES_BY_KERNEL = 1 << 20, COPY_THREADS = 256 };

static bool describe(void *handle, sluice_memory_info *info, sluice_fault *fault) {
    cuda_device &device = enter(handle);
    size_t free_bytes, total_bytes;
    if (!healthy(device, fault) ||
        !attempt(cudaMemGetInfo(&free_bytes, &total_bytes), "measuring memory", fault))
        return false;
    info->total_bytes = total_bytes;
    info->free_bytes = free_bytes - smaller(free_bytes, RESERVE_BYTES);
    info->unified = device.unified;
    /* Thor shares the host's page tables and caches such memory; Orin reads it uncached. */
    int coherent = 0;
    if (!attempt(cudaDeviceGetAttribute(&coherent, cudaDevAttrPageableMemoryAccessUsesHostPageTables,
                                        device.index),
                 "asking about host memory", fault))
        return false;
    info->reads_imported = device.unified && coherent;
    return true;
}

static void *new_buffer(cuda_device &device, sluice_fault *fault) {
    if (!healthy(device, fault))
        return nullptr;
    void *buffer = calloc(1, sizeof(cuda_buffer));
    if (!buffer)
        refuse(fault, "out of host memory");
    return buffer;
}

static void *allocate(void *handle, sluice_buffer_kind kind, uint64_t bytes, uint64_t, void **address,
                      sluice_fault *fault) {
    cuda_buffer *buffer = (cuda_buffer *)new_buffer(enter(handle), fault);
    if (!buffer)
        return nullptr;
    void *memory;
    bool staging = kind == SLUICE_BUFFER_STAGING;
    /* Kernels may read the whole of an aligned 16 bytes of which they need a part. */
    if (!attempt(staging ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, round_up(bytes, 16)),
                 "allocating", fault)) {
        free(buffer);
        return nullptr;
    }
    buffer->address = (char *)memory;
    if (staging)
        *address = buffer->host = memory;
    return buffer;
}

static void release(void *handle, void *released) {
    cuda_buffer *buffer = (cuda_buffer *)released;
    enter(handle);
    if (buffer->imported)
        cudaHostUnregister(buffer->host);
    else if (buffer->host)
        cudaFreeHost(buffer->host);
    else
        cudaFree(buffer->address);
    free(buffer);
}

static void *import(void *handle, const void *address, uint64_t bytes, sluice_fault *fault) {
    cuda_device &device = enter(handle);
    cuda_buffer *buffer = (cuda_buffer *)new_buffer(device, fault);
    if (!buffer)
        return nullptr;
    /* A GPU without read-only mappings can still take writable memory. */
    int read_only = 0;
    cudaDeviceGetAttribute(&read_only, cudaDevAttrHostRegisterReadOnlySupported, device.index);
    unsigned flags =
        cudaHostRegisterMapped | cudaHostRegisterPortable | (read_only ? cudaHostRegisterReadOnly : 0);
    *buffer = {nullptr, (void *)address, true};
    if (!attempt(cudaHostRegister(buffer->host, bytes, flags), "pinning host memory", fault)) {
        free(buffer);
        return nullptr;
    }
    if (attempt(cudaHostGetDevicePointer((void **)&buffer->address, buffer->host, 0), "mapping host memory",
                fault))
        return buffer;
    release(handle, buffer);
    return nullptr;
}

static char *copy_address(const void *handle, uint64_t offset) {
    const cuda_buffer *buffer = (const cuda_buffer *)handle;
    return (buffer->host ? (char *)buffer->host : buffer->address) + offset;
}

template <typename Word> KERNEL(COPY_THREADS) copy_words(Word *to, const Word *from, uint32_t count) {
    await_earlier_kernels();
    uint32_t index = blockIdx.x * COPY_THREADS + threadIdx.x;
    if (index < count)
        to[index] = from[index];
}

/* False unless the range is whole, aligned words. It overlaps neither of its neighbours. */
template <typename Word> static bool copy_by_kernel(cuda_device &device, const sluice_copy &range) {
    if ((range.to_offset | range.from_offset | range.bytes) % sizeof(Word))
        return false;
    uint32_t count = (uint32_t)(range.bytes / sizeof(Word));
    device.after_copy = true;
    launch(device, "copying", copy_words<Word>, {divide_up(count, COPY_THREADS), COPY_THREADS},
           (Word *)(((cuda_buffer *)range.to)->address + range.to_offset),
           (const Word *)(((cuda_buffer *)range.from)->address + range.from_offset), count);
    device.after_copy = true;
    return true;
}

static bool copy(void *handle, sluice_queue queue, const sluice_copy *range, sluice_fault *fault) {
    cuda_device &device = enter(handle);
    bool copied = queue == SLUICE_QUEUE_COMPUTE && range->bytes <= MOST_BYTES_BY_KERNEL &&
                  (copy_by_kernel<uint4>(device, *range) || copy_by_kernel<uint32_t>(device, *range));
    if (!copied && healthy(device, fault))
        check(device,
              cudaMemcpyAsync(copy_address(range->to, range->to_offset),
                              copy_address(range->from, range->from_offset), range->bytes, cudaMemcpyDefault,
                              stream_of(device, queue)),
              "copying");
    return healthy(device, fault);
}

const sluice_memory_table memory_table = {sizeof memory_table, describe, allocate, import, release, copy};
