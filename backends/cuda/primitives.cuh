/* What kernels are made of: the instructions of ptx.cuh, stand-ins for those that sm_75 lacks, and sums. */
#ifndef SLUICE_CUDA_PRIMITIVES_CUH
#define SLUICE_CUDA_PRIMITIVES_CUH

#include <math.h>
#include <ptx.cuh>

/* Every kernel states the most threads of its blocks, and optionally how many blocks must fit on an SM. */
#define KERNEL(...) static __global__ void __launch_bounds__(__VA_ARGS__)
#define SHARED_FN static __host__ __device__ __forceinline__

enum { WARP = 32 };
constexpr float LOG2_E = 1.4426950409f;

template <typename T, typename U> SHARED_FN constexpr T divide_up(T count, U unit) {
    return (count + (T)unit - 1) / (T)unit;
}

template <typename T, typename U> SHARED_FN constexpr T round_up(T count, U unit) {
    return divide_up(count, unit) * (T)unit;
}

template <typename T, typename U> SHARED_FN constexpr T smaller(T a, U b) {
    return a < (T)b ? a : (T)b;
}

template <typename T, typename U> SHARED_FN constexpr T larger(T a, U b) {
    return a > (T)b ? a : (T)b;
}

/* Blocks have one dimension. */
DEVICE_FN int lane_index() {
    return threadIdx.x % WARP;
}

DEVICE_FN int warp_index() {
    return threadIdx.x / WARP;
}

/* As ptx_copy_async. `from` must be a valid address even if it is not wanted. */
template <int BYTES = 16> DEVICE_FN void copy_async(void *to, const void *from, bool wanted = true) {
    struct alignas(BYTES) piece {
        uint32_t words[BYTES / 4];
    };
    if (CODE_ARCH >= 80)
        ptx_copy_async<BYTES>(to, from, wanted);
    else
        *(piece *)to = wanted ? *(const piece *)from : piece{};
}

template <int BYTES = 16> DEVICE_FN void copy_async_if(bool wanted, void *to, const void *from) {
    if (CODE_ARCH >= 80)
        ptx_copy_async_if<BYTES>(wanted, to, from);
    else if (wanted)
        copy_async<BYTES>(to, from);
}

/* m16n8k16; ptx.cuh has the layout. */
DEVICE_FN void mma_f16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    if (CODE_ARCH >= 80)
        return ptx_mma_f16(c, a, b0, b1);
    ptx_mma_f16_k8(c, a[0], a[1], b0);
    ptx_mma_f16_k8(c, a[2], a[3], b1);
}

/* m16n8k16 */
DEVICE_FN void mma_s8_k16(int (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    if (CODE_ARCH >= 80)
        return ptx_mma_s8_k16(c, a0, a1, b);
    ptx_mma_s8_m8k16(c[0], c[1], a0, b);
    ptx_mma_s8_m8k16(c[2], c[3], a1, b);
}

/* m16n8k32 */
DEVICE_FN void mma_s8(int (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    if (CODE_ARCH >= 80)
        return ptx_mma_s8(c, a, b0, b1);
    mma_s8_k16(c, a[0], a[1], b0);
    mma_s8_k16(c, a[2], a[3], b1);
}

/* Over each aligned group of LANES lanes, all of which get the result. */
template <int LANES = WARP, typename T> DEVICE_FN T warp_sum(T value) {
    UNROLL
    for (int mask = LANES / 2; mask; mask /= 2)
        value += shuffle_xor(value, mask);
    return value;
}

template <int LANES = WARP> DEVICE_FN float warp_max(float value) {
    UNROLL
    for (int mask = LANES / 2; mask; mask /= 2)
        value = fmaxf(value, shuffle_xor(value, mask));
    return value;
}

DEVICE_FN uint32_t warp_largest(uint32_t value) {
    if (CODE_ARCH >= 80)
        return ptx_warp_largest(value);
    auto fold = [&](int mask) { value = larger(value, shuffle_xor(value, mask)); };
    fold(16), fold(8), fold(4), fold(2), fold(1);
    return value;
}

/* `partial` is a float of shared memory for each warp, free again after the next barrier. */
DEVICE_FN float block_sum(float value, float *partial) {
    value = warp_sum(value);
    if (lane_index() == 0)
        partial[warp_index()] = value;
    sync_block();
    value = 0;
    for (unsigned warp = 0; warp < blockDim.x / WARP; warp++)
        value += partial[warp];
    return value;
}

/* True, in all its threads, for the last of `blocks` blocks to get here with this counter, which is then 0
 * again. That block may read with load_coherent what the others wrote. `flag` is in shared memory. */
DEVICE_FN bool last_block_to_arrive(uint32_t *counter, uint32_t blocks, uint32_t *flag) {
    __threadfence();
    sync_block();
    if (threadIdx.x == 0) {
        *flag = atomicInc(counter, blocks - 1) == blocks - 1;
        __threadfence();
    }
    sync_block();
    return *flag;
}

DEVICE_FN float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

#endif
