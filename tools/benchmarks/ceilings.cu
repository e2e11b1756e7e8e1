/* sluice-ceilings: the most that the first CUDA device can do, as JSON: cuBLAS's BF16 operations (0 without
 * cuBLAS), bytes read from its memory and bytes over the link, each per second. */
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr int SIDE = 8192, THREADS = 256, BLOCKS_PER_SM = 32, RUNS = 10;
constexpr size_t MATRIX_BYTES = size_t{SIDE} * SIDE * 2, BUFFER_BYTES = 8 * MATRIX_BYTES,
                 LINK_BYTES = 2 * MATRIX_BYTES;

void require(cudaError_t status) {
    if (status == cudaSuccess)
        return;
    fprintf(stderr, "sluice-ceilings: %s\n", cudaGetErrorString(status));
    exit(1);
}

/* Pairs of BF16s near 1 and of either sign: zeros would draw less power, and so run at a higher clock. */
__global__ void fill(uint32_t *words, size_t count) {
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += size_t{gridDim.x} * THREADS)
        words[i] = (uint32_t((i * i + i) * 0x9e3779b97f4a7c15 >> 32) & 0x80ff80ff) | 0x3f003f00;
}

__global__ void read_all(const uint4 *data, size_t count, uint32_t *result) {
    uint32_t sum = 0;
#pragma unroll 4
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += size_t{gridDim.x} * THREADS) {
        uint4 piece = data[i];
        sum ^= piece.x ^ piece.y ^ piece.z ^ piece.w;
    }
    if (sum == 0x100) /* which `fill` rules out, but the compiler cannot know */
        *result = sum;
}

template <typename Work> double best_seconds(Work work) {
    cudaEvent_t start, end;
    require(cudaEventCreate(&start));
    require(cudaEventCreate(&end));
    float best = 1e30f;
    for (int run = 0; run < RUNS; run++) {
        float milliseconds;
        require(cudaEventRecord(start));
        work();
        require(cudaGetLastError());
        require(cudaEventRecord(end));
        require(cudaEventSynchronize(end));
        require(cudaEventElapsedTime(&milliseconds, start, end));
        best = std::min(best, milliseconds);
    }
    return best / 1e3;
}

/* cuBLAS is loaded by name, so that the other figures can be had without it. */
double product_rate(char *memory) {
    using Product =
        cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *,
                           const void *, cudaDataType, int, const void *, cudaDataType, int, const void *,
                           void *, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
    char name[32];
    snprintf(name, sizeof name, "libcublas.so.%d", CUBLAS_VER_MAJOR);
    void *library = dlopen(name, RTLD_NOW);
    if (!library)
        return 0;
    auto create = reinterpret_cast<decltype(&cublasCreate_v2)>(dlsym(library, "cublasCreate_v2"));
    auto multiply = reinterpret_cast<Product>(dlsym(library, "cublasGemmEx"));
    cublasHandle_t handle;
    bool ok = create && multiply && create(&handle) == CUBLAS_STATUS_SUCCESS;
    const float one = 1, zero = 0;
    double seconds = best_seconds([&] {
        ok = ok &&
             multiply(handle, CUBLAS_OP_T, CUBLAS_OP_N, SIDE, SIDE, SIDE, &one, memory, CUDA_R_16BF, SIDE,
                      memory + MATRIX_BYTES, CUDA_R_16BF, SIDE, &zero, memory + 2 * MATRIX_BYTES, CUDA_R_16BF,
                      SIDE, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT) == CUBLAS_STATUS_SUCCESS;
    });
    return ok ? 2.0 * SIDE * SIDE * SIDE / seconds : 0;
}

} // namespace

int main() {
    void *memory, *pinned;
    int multiprocessors;
    require(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    require(cudaMalloc(&memory, BUFFER_BYTES));
    require(cudaMallocHost(&pinned, LINK_BYTES));
    int blocks = multiprocessors * BLOCKS_PER_SM;
    auto words = static_cast<uint32_t *>(memory);

    double link =
        best_seconds([&] { require(cudaMemcpyAsync(memory, pinned, LINK_BYTES, cudaMemcpyHostToDevice)); });
    fill<<<blocks, THREADS>>>(words, BUFFER_BYTES / sizeof *words);
    double reading = best_seconds([&] {
        read_all<<<blocks, THREADS>>>(static_cast<uint4 *>(memory), BUFFER_BYTES / sizeof(uint4), words);
    });
    printf("{\"operations\": %.6g, \"bytes\": %.6g, \"link\": %.6g}\n",
           product_rate(static_cast<char *>(memory)), BUFFER_BYTES / reading, LINK_BYTES / link);
    return 0;
}
