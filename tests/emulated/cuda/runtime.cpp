/* The emulated runtime. Work is done as it is queued, or kept if its stream is being captured. It refuses
 * what the real one refuses: launches beyond the GPU's limits, and waiting or allocating during a capture.
 *
 * SLUICE_EMULATED_SM          the GPU: 75, 87, 89, 90, or by default 110
 * SLUICE_EMULATED_PROCESSORS  its SMs, by default 4
 * SLUICE_EMULATED_MIB         the memory that it reports, by default 8192
 * SLUICE_EMULATED_CUBLAS      `refuse` makes cuBLAS refuse every product; `err` makes it get the sign wrong
 * SLUICE_EMULATED_GPUS        how many there are
 * SLUICE_EMULATED_FAULT       the launch, counted from 1, that faults */
#include "machine.h"

#include <functional>
#include <map>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <vector>

struct emulated_graph {
    std::vector<std::function<void()>> steps;
};

struct emulated_stream {
    emulated_graph *capture;
};

struct emulated_event {
    double seconds;
};

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? atoi(text) : otherwise;
}

int emulated::arch = setting("SLUICE_EMULATED_SM", 110);
using emulated::arch;
static const size_t MEMORY_BYTES = (size_t)8 << 30, MOST_POISONED_BYTES = 16 << 20;
static int captures;
static std::map<const void *, size_t> shared_allowances;

static size_t shared_limit() {
    return (size_t)(arch == 75 ? 64 : arch == 87 ? 163 : arch == 89 ? 99 : 227) << 10;
}

static cudaError_t status() {
    return emulated::failure ? cudaErrorLaunchFailure : cudaSuccess;
}

static cudaError_t outside_capture() {
    return captures ? cudaErrorStreamCaptureUnsupported : status();
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorLaunchFailure              ? emulated::failure
           : error == cudaErrorMemoryAllocation         ? "out of memory"
           : error == cudaErrorStreamCaptureUnsupported ? "not permitted while a stream is captured"
                                                        : "invalid argument";
}

/* Devices. */

cudaError_t cudaDriverGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = setting("SLUICE_EMULATED_GPUS", 1);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *gpu, int index) {
    *gpu = {"Emulated GPU",
            "emulated ",
            arch / 10,
            arch % 10,
            setting("SLUICE_EMULATED_PROCESSORS", 4),
            arch == 87 || arch == 110,
            4 << 20,
            shared_limit()};
    gpu->uuid[15] = (char)index;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int) {
    *value = attribute == cudaDevAttrHostRegisterReadOnlySupported || arch == 110;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int) {
    return cudaSuccess;
}

/* Memory. */

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = *total_bytes = (size_t)setting("SLUICE_EMULATED_MIB", MEMORY_BYTES >> 20) << 20;
    return status();
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    if (cudaError_t error = outside_capture())
        return error;
    if (bytes > MEMORY_BYTES || posix_memalign(memory, 256, bytes))
        return cudaErrorMemoryAllocation;
    memset(*memory, 0xff, std::min(bytes, MOST_POISONED_BYTES));
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
    free(memory);
    return outside_capture();
}

cudaError_t cudaMallocHost(void **memory, size_t bytes) {
    return cudaMalloc(memory, bytes);
}
cudaError_t cudaFreeHost(void *memory) {
    return cudaFree(memory);
}
cudaError_t cudaHostRegister(void *, size_t, unsigned) {
    return outside_capture();
}
cudaError_t cudaHostUnregister(void *) {
    return outside_capture();
}

cudaError_t cudaHostGetDevicePointer(void **mapped, void *memory, unsigned) {
    *mapped = memory;
    return status();
}

/* Work. A fault shows only in later calls, as on a GPU. */

static cudaError_t submit(cudaStream_t stream, const std::function<void()> &step) {
    if (emulated::failure)
        return status();
    if (stream->capture)
        stream->capture->steps.push_back(step);
    else
        step();
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, int, cudaStream_t stream) {
    return submit(stream, [=] {
        memcpy(to, from, bytes);
        if (emulated::work_ended)
            emulated::work_ended(nullptr);
    });
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
    return submit(stream, [=] { memset(to, value, bytes); });
}

cudaError_t emulated::enqueue(cudaStream_t stream, void (*work)(const void *), const void *closure,
                              size_t bytes) {
    std::vector<char> kept((const char *)closure, (const char *)closure + bytes);
    return submit(stream, [=] { work(kept.data()); });
}

cudaError_t emulated::allow_shared(const void *kernel, size_t bytes) {
    shared_allowances[kernel] = bytes;
    return bytes <= shared_limit() ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t emulated::launch(const cudaLaunchConfig_t &config, const void *kernel,
                             void (*thread)(const void *), const void *closure, size_t bytes) {
    static int launches_to_fault = setting("SLUICE_EMULATED_FAULT", 0);
    dim3 grid = config.gridDim, block = config.blockDim;
    if (!grid.x || !grid.y || !grid.z || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535 || !block.x ||
        block.x % LANES || block.x > MOST_THREADS || block.y * block.z != 1 ||
        config.dynamicSmemBytes > std::max<size_t>(shared_allowances[kernel], 48 << 10))
        return cudaErrorInvalidValue;
    std::vector<char> kept((const char *)closure, (const char *)closure + bytes);
    return submit(config.stream, [=] {
        if (launches_to_fault && !--launches_to_fault)
            failure = "an illegal memory access was encountered";
        run_grid(config, thread, kept.data());
        if (work_ended)
            work_ended(kernel);
    });
}

/* Streams and events. */

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
    *stream = new emulated_stream{};
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    if (stream->capture)
        abort(); /* no caller would look at an error */
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) {
    return outside_capture();
}
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) {
    return outside_capture();
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    *event = new emulated_event{NAN};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    return outside_capture();
}

cudaError_t cudaEventSynchronize(cudaEvent_t) {
    return outside_capture();
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t from, cudaEvent_t to) {
    *milliseconds = (float)(1e3 * (to->seconds - from->seconds));
    return isnan(*milliseconds) ? cudaErrorInvalidValue : status();
}

/* Graphs. */

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) {
    if (cudaError_t error = outside_capture())
        return error;
    stream->capture = new emulated_graph;
    captures++;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    *graph = stream->capture;
    stream->capture = nullptr;
    captures--;
    return status();
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *runnable, cudaGraph_t graph, unsigned) {
    *runnable = new emulated_graph(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t) {
    return outside_capture();
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
    cudaError_t before = outside_capture();
    for (const auto &step : runnable->steps)
        submit(stream, step);
    return before;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) {
    return cudaGraphDestroy(runnable);
}
