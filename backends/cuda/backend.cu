/* The CUDA backend's table: finding GPUs, opening them, and handing each op to its file. */
#include "extensions.cuh"
#include "ops.cuh"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCH = 75 };

static bool count_gpus(int *count, sluice_fault *fault) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || !driver)
        return refuse(fault, "no NVIDIA driver is installed");
    cudaError_t status = cudaGetDeviceCount(count);
    if (status == cudaErrorInsufficientDriver)
        return refuse(
            fault, "it was built with CUDA %d and the driver is for CUDA %d.%d; update the driver or rebuild",
            CUDART_VERSION / 1000, driver / 1000, driver % 1000 / 10);
    return attempt(status, "looking for GPUs", fault);
}

static int capability(const cudaDeviceProp &gpu) {
    return gpu.major * 10 + gpu.minor;
}

static bool enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    int count = 0;
    cudaDeviceProp gpu;
    if (!count_gpus(&count, fault) || index >= (uint32_t)count ||
        !attempt(cudaGetDeviceProperties(&gpu, index), "describing a GPU", fault))
        return false;
    snprintf(info->name, sizeof info->name, "cuda%u", index);
    snprintf(info->description, sizeof info->description, "%.80s, sm_%d, %d SMs", gpu.name, capability(gpu),
             gpu.multiProcessorCount);
    snprintf(info->variants, sizeof info->variants, "%s", product_variants(capability(gpu)));
    info->kind = SLUICE_DEVICE_GPU;
    info->only_if_named = capability(gpu) < OLDEST_ARCH;
    memcpy(info->identity, &gpu.uuid, sizeof info->identity);
    return true;
}

KERNEL(WARP) clear_counters(uint32_t *counters) {
    await_earlier_kernels();
    counters[blockIdx.x * WARP + threadIdx.x] = 0;
}

static bool learn_limits(cuda_device &device) {
    cudaDeviceProp gpu;
    cudaFuncAttributes code;
    int driver;
    if (!check(device, cudaGetDeviceProperties(&gpu, device.index), "describing the GPU") ||
        !check(device, cudaDriverGetVersion(&driver), "describing the driver"))
        return false;
    if (capability(gpu) < OLDEST_ARCH)
        return refuse(&device.failure, "it is sm_%d, and sm_%d is the oldest that works", capability(gpu),
                      OLDEST_ARCH);
    cudaError_t status = cudaFuncGetAttributes(&code, clear_counters);
    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction)
        return refuse(&device.failure,
                      "this build has no kernels for it; configure with -DCMAKE_CUDA_ARCHITECTURES=%d",
                      capability(gpu));
    if (!check(device, status, "loading the kernels"))
        return false;
    snprintf(device.signature, sizeof device.signature, "%.80s, %d SMs, sm_%d code, driver %d, runtime %d",
             gpu.name, gpu.multiProcessorCount, code.ptxVersion, driver, CUDART_VERSION);
    device.arch = code.ptxVersion;
    device.processors = gpu.multiProcessorCount;
    device.shared_limit = gpu.sharedMemPerBlockOptin;
    device.unified = gpu.integrated;
    /* Graphs can hold overlapping kernels since CUDA 12.3. */
    device.overlaps_kernels = device.arch >= 90 && smaller(driver, CUDART_VERSION) >= 12030;
    return true;
}

static bool make_counters(cuda_device &device) {
    if (check(device, cudaMalloc((void **)&device.counters, DEVICE_COUNTERS * sizeof(uint32_t)),
              "allocating"))
        launch(device, "clear_counters", clear_counters, {DEVICE_COUNTERS / WARP, WARP}, device.counters);
    return check(device, cudaStreamSynchronize(device.stream), "running a first kernel");
}

static void close_device(void *handle) {
    cuda_device &device = enter(handle);
    close_products(device);
    cudaFree(device.counters);
    close_queues(device);
    free(handle);
}

static void *open_device(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    cuda_device *device = (cuda_device *)calloc(1, sizeof *device);
    if (!device) {
        refuse(fault, "out of host memory");
        return nullptr;
    }
    device->host = host;
    device->index = (int)index;
    if (learn_limits(enter(device)) && open_queues(*device) && make_counters(*device) &&
        open_products(*device, variant, fault))
        return device;
    healthy(*device, fault);
    close_device(device);
    return nullptr;
}

static bool supports(void *handle, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    cuda_device &device = enter(handle);
    if (op->features & ~SLUICE_FEATURES_KNOWN)
        return refuse(why_not, "the op has a feature that is newer than this backend");
    switch (op->kind) {
#define ASK(name, NAME)    \
    case SLUICE_OP_##NAME: \
        return supports_##name(device, *op, *scratch_bytes, why_not);
        CUDA_OPS(ASK)
    }
    return refuse(why_not, "the op is newer than this backend");
}

void launch_op(cuda_device &device, const sluice_op &op) {
    switch (op.kind) {
#define RUN(name, NAME)    \
    case SLUICE_OP_##NAME: \
        return run_##name(device, op);
        CUDA_OPS(RUN)
    }
    refuse(&device.failure, "it was given an op that it had declined");
}

static bool run(void *handle, const sluice_op *op, sluice_fault *fault) {
    cuda_device &device = enter(handle);
    if (healthy(device, fault))
        launch_op(device, *op);
    return healthy(device, fault);
}

static const void *extension(void *, const char *name, uint32_t version) {
    const struct {
        const char *name;
        const void *table;
    } known[] = {{SLUICE_MEMORY, &memory_table},
                 {SLUICE_QUEUEING, &queue_table},
                 {SLUICE_REPLAY, &replay_table},
                 {SLUICE_TIMESTAMPS, &timestamp_table},
                 {SLUICE_ROUNDING, &rounding_table}};
    for (const auto &entry : known)
        if (version == 1 && !strcmp(name, entry.name))
            return entry.table;
    return nullptr;
}

const sluice_backend *sluice_plugin_entry(void) {
    static const sluice_backend table = {sizeof table, SLUICE_ABI_MAJOR, SLUICE_ABI_MINOR, "cuda", enumerate,
                                         open_device,  close_device,     supports,         run,    extension};
    return &table;
}
