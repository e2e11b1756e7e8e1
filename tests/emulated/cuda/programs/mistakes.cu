/* Kernels that each make one mistake, to show that the emulator notices. Usage: probe-cuda-mistakes NAME
 * Prints the fault, or else the first word that the kernel wrote. */
#include "primitives.cuh"

#include <stdio.h>

enum { THREADS = 2 * WARP, BYTES = THREADS * sizeof(uint4) };

static void relay(uint32_t *memory, bool awaits, bool meets) {
    uint32_t *shared = shared_memory<uint32_t>();
    copy_async(shared + 4 * threadIdx.x, memory + 4 * threadIdx.x);
    commit_copies();
    if (awaits)
        await_copies<0>();
    if (meets)
        sync_block();
    atomicAdd(memory, shared[4 * (threadIdx.x ^ WARP) + 1] == 0 ? 1u : 0u);
}

static void branch_at_barrier(uint32_t *) {
    if (warp_index())
        sync_block();
    else
        sync_block();
}

static void load_matrices_at(int offset) {
    uint32_t matrices[4];
    load_matrices(matrices, shared_memory<char>() + offset);
}

static const struct {
    const char *name;
    void (*body)(uint32_t *memory);
} kernels[] = {
    {"none", [](uint32_t *memory) { relay(memory, true, true); }},
    {"early-read", [](uint32_t *memory) { relay(memory, false, true); }},
    {"no-barrier", [](uint32_t *memory) { relay(memory, true, false); }},
    {"two-barriers", branch_at_barrier},
    {"partial-shuffle", [](uint32_t *memory) { *memory = lane_index() < 20 ? shuffle(1u, 0) : 0; }},
    {"misaligned-vector", [](uint32_t *memory) { *memory = load_coherent((uint4 *)(memory + 1)).x; }},
    {"misaligned-copy", [](uint32_t *memory) { copy_async(shared_memory<char>(), memory + 1); }},
    {"misaligned-matrix", [](uint32_t *) { load_matrices_at(8); }},
    {"matrix-outside", [](uint32_t *) { load_matrices_at(BYTES); }},
    {"newer-instruction", [](uint32_t *memory) { *memory = e4m3x2_from_floats(1, 2); }},
    {"shared-overrun", [](uint32_t *) { shared_memory<uint32_t>()[4 * THREADS] = 0; }},
    {"global-overrun", [](uint32_t *memory) { memory[4 * THREADS] = 0; }},
    {"no-await", nullptr}};

KERNEL(THREADS) run(void (*body)(uint32_t *), uint32_t *memory) {
    if (!body)
        return;
    await_earlier_kernels();
    body(memory);
}

int main(int argc, char **argv) {
    cudaLaunchConfig_t config = {1, THREADS, BYTES, nullptr, nullptr, 0};
    uint32_t *memory;
    if (argc != 2 || cudaStreamCreateWithFlags(&config.stream, 0) || cudaMalloc((void **)&memory, BYTES))
        return 2;
    cudaMemsetAsync(memory, 0, BYTES, config.stream);
    for (const auto &kernel : kernels)
        if (!strcmp(kernel.name, argv[1]))
            cudaLaunchKernelEx(&config, run, kernel.body, memory);
    if (cudaError_t status = cudaStreamSynchronize(config.stream))
        puts(cudaGetErrorString(status));
    else
        printf("%u\n", *memory);
    cudaFree(memory);
    cudaStreamDestroy(config.stream);
}
