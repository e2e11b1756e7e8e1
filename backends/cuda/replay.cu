/* The replay extension: a step's kernels, with neighbouring ops fused, captured as one CUDA graph. */
#include "extensions.cuh"
#include "ops.cuh"

/* Returns how many of the ops it has launched. */
static size_t launch_first(cuda_device &device, const sluice_op *ops, size_t count) {
    if (size_t fused = fuse_products(device, ops, count))
        return fused;
    if (size_t fused = fuse_heads(device, ops, count))
        return fused;
    launch_op(device, *ops);
    return 1;
}

static cudaGraph_t capture(cuda_device &device, const sluice_op *ops, size_t count) {
    cudaGraph_t graph = nullptr;
    /* Relaxed, since other threads may be using other GPUs, and kernels are loaded on first use. */
    if (!check(device, cudaStreamBeginCapture(device.stream, cudaStreamCaptureModeRelaxed), "recording"))
        return nullptr;
    device.recording = true;
    for (size_t done = 0; done < count;)
        done += launch_first(device, ops + done, count - done);
    device.recording = false;
    check(device, cudaStreamEndCapture(device.stream, &graph), "recording");
    return graph;
}

static void *record(void *handle, const sluice_op *ops, size_t count, sluice_fault *fault) {
    cuda_device &device = enter(handle);
    /* A device that had failed would begin a capture and never end it. */
    cudaGraph_t graph = healthy(device, fault) ? capture(device, ops, count) : nullptr;
    cudaGraphExec_t recording = nullptr;
    /* Uploading it now leaves nothing for the first replay to allocate. */
    if (healthy(device, fault) &&
        attempt(cudaGraphInstantiateWithFlags(&recording, graph, 0), "building a graph", fault) &&
        !attempt(cudaGraphUpload(recording, device.stream), "uploading a graph", fault)) {
        cudaGraphExecDestroy(recording);
        recording = nullptr;
    }
    if (graph)
        cudaGraphDestroy(graph);
    return recording;
}

static bool replay(void *handle, void *recording, sluice_fault *fault) {
    cuda_device &device = enter(handle);
    if (healthy(device, fault))
        check(device, cudaGraphLaunch((cudaGraphExec_t)recording, device.stream), "replaying");
    return healthy(device, fault);
}

static void forget(void *handle, void *recording) {
    enter(handle);
    cudaGraphExecDestroy((cudaGraphExec_t)recording);
}

const sluice_replay_table replay_table = {sizeof replay_table, record, replay, forget};
