/* An open GPU as the ops see it: its limits, its stream, and how kernels and tensors get there. */
#ifndef SLUICE_CUDA_DEVICE_CUH
#define SLUICE_CUDA_DEVICE_CUH

#include "primitives.cuh"
#include "sluice_extensions.h"

enum { DEVICE_COUNTERS = 16384, MOST_GRID_ROWS = 65535, DEFAULT_SHARED_BYTES = 48 << 10 };

struct product_state;
struct ticket_ring;

struct cuda_device {
    const sluice_host *host;
    int index;
    char signature[160];   /* the GPU's model, the driver and the runtime, for keys of the host's store */
    int arch;              /* the CODE_ARCH of the kernels that run here, as 87 */
    int processors;        /* SMs */
    size_t shared_limit;   /* of a block: 64 KiB on sm_75, 99 on sm_86, 89 and 120, otherwise 163 or more */
    bool unified;          /* its memory is the host's */
    bool overlaps_kernels; /* see await_earlier_kernels */
    bool after_copy;     /* the last kernel may have written weights, which the next reads before it waits */
    bool recording;      /* the stream is being captured, so nothing may wait for it or be timed */
    cudaStream_t stream; /* the compute queue */
    cudaStream_t transfer_stream;
    ticket_ring *tickets; /* one for each queue */
    uint32_t *counters;   /* DEVICE_COUNTERS zeros in device memory, which each kernel leaves as zeros */
    product_state *products;
    sluice_fault failure; /* the first; once it is set, nothing is launched and every call fails */
};

/* Returns false. */
__attribute__((format(printf, 2, 3))) bool refuse(sluice_fault *fault, const char *format, ...);
/* Makes an error the device's failure. False if the device has failed, now or before. */
bool check(cuda_device &device, cudaError_t status, const char *doing);

struct launch_shape {
    dim3 blocks;
    unsigned threads; /* whole warps */
    size_t shared_bytes = 0;
};

/* Queues a kernel on the compute stream. A failure is kept in the device, where `run` finds it. */
template <typename... Parameters, typename... Arguments>
void launch(cuda_device &device, const char *name, void (*kernel)(Parameters...), launch_shape shape,
            const Arguments &...arguments) {
    if (*device.failure.message)
        return;
    if (shape.shared_bytes > DEFAULT_SHARED_BYTES)
        check(device,
              cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   (int)device.shared_limit),
              name);
    bool overlaps = device.overlaps_kernels && (device.recording || !device.after_copy);
    cudaLaunchAttribute overlap = {};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {
        shape.blocks, dim3(shape.threads), shape.shared_bytes, device.stream, &overlap, overlaps};
    device.after_copy &= device.recording;
    check(device, cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

/* What a buffer's handle points to. `supports` gets no valid handles. */
struct cuda_buffer {
    char *address; /* as the GPU sees it */
    void *host;    /* of staging and imports */
    bool imported;
};

/* NULL if the tensor is absent. */
template <typename T = char> T *address_of(const sluice_tensor &tensor) {
    return sluice_present(&tensor) ? (T *)(((cuda_buffer *)tensor.buffer)->address + tensor.offset) : nullptr;
}

/* A matrix as a kernel's parameter. */
template <typename T> struct rows {
    T *data;       /* NULL if it is absent */
    size_t stride; /* in elements */
    __host__ __device__ T *operator[](size_t row) const {
        return data + row * stride;
    }
};

template <typename T = float> rows<T> rows_of(const sluice_tensor &tensor) {
    return {address_of<T>(tensor), (size_t)(tensor.stride[0] / sizeof(T))};
}

bool same_rows(const sluice_tensor &a, const sluice_tensor &b);
/* Whether two tensors of 4-byte elements, each a single matrix, have a byte in common. */
bool overlap(const sluice_tensor &a, const sluice_tensor &b);

#endif
