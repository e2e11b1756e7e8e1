/* The instructions that plain C++ cannot express, one function each. tests/emulated/cuda has the same
 * functions for the CPU. Kernels include primitives.cuh, which adds what older GPUs lack.
 *
 * A `half2` here is a uint32_t holding two F16 values, the first in its low bits. Shuffles, votes, matrix
 * loads and products need all 32 lanes of the warp. */
#ifndef SLUICE_CUDA_PTX_CUH
#define SLUICE_CUDA_PTX_CUH

#include <cuda_runtime.h>
#include <stdint.h>

#define DEVICE_FN static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(unroll count)

#ifdef __CUDA_ARCH__
#define CODE_ARCH (__CUDA_ARCH__ / 10)
#else
#define CODE_ARCH 0
#endif

/* An instruction that GPUs before sm_`arch` lack; there it is a fault. */
#define SINCE(arch, ...)               \
    if constexpr (CODE_ARCH >= (arch)) \
        asm volatile(__VA_ARGS__);     \
    else                               \
        __trap()

/* The block's shared memory, as much as the launch asked for. Kernels declare none of their own. */
template <typename T> DEVICE_FN T *shared_memory() {
    extern __shared__ __align__(128) unsigned char block_memory[];
    return reinterpret_cast<T *>(block_memory);
}

DEVICE_FN uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* From sm_90 on, a kernel starts while earlier ones still run. EVERY thread calls this before it returns,
 * writes global memory, or reads any but weights. Never mark what kernels write as `__restrict__` or read it
 * with __ldg: the compiler may move such loads above this. */
DEVICE_FN void await_earlier_kernels() {
    if constexpr (CODE_ARCH >= 90)
        asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
}

/* The same value, but nothing made from it is moved out of a loop to take up a register there. */
DEVICE_FN uint32_t unhoisted(uint32_t value) {
    asm volatile("" : "+r"(value));
    return value;
}

DEVICE_FN void sync_block() {
    __syncthreads();
}

DEVICE_FN void sync_warp() {
    __syncwarp();
}

/* T has 32 bits. */
template <typename T> DEVICE_FN T shuffle(T value, int lane) {
    return __shfl_sync(~0u, value, lane);
}

template <typename T> DEVICE_FN T shuffle_xor(T value, int mask) {
    return __shfl_xor_sync(~0u, value, mask);
}

DEVICE_FN uint32_t warp_ballot(bool vote) {
    return __ballot_sync(~0u, vote);
}

/* The warp's largest. */
DEVICE_FN uint32_t ptx_warp_largest(uint32_t value) {
    SINCE(80, "redux.sync.max.u32 %0, %0, 0xffffffff;" : "+r"(value));
    return value;
}

/* Past the SM's own cache, for what another block of this kernel wrote. */
template <typename T> DEVICE_FN T load_coherent(const T *from) {
    return __ldcg(from);
}

DEVICE_FN void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/* Copies BYTES (4, 8 or 16, so aligned) from global to shared memory; zeros instead unless `wanted`. */
template <int BYTES> DEVICE_FN void ptx_copy_async(void *to, const void *from, bool wanted) {
    if constexpr (BYTES == 16) {
        SINCE(80, "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
              "r"(wanted ? 16 : 0)
              : "memory");
    } else {
        SINCE(80, "cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(shared_address(to)), "l"(from),
              "r"(wanted ? BYTES : 0), "n"(BYTES)
              : "memory");
    }
}

/* The same, or nothing. A branch would make the compiler work out the addresses anew for each copy. */
#define COPY_IF(cache)                                                  \
    SINCE(80,                                                           \
          "{ .reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async." cache    \
          ".shared.global [%0], [%1], %3; }" ::"r"(shared_address(to)), \
          "l"(from), "r"((uint32_t)wanted), "n"(BYTES)                  \
          : "memory")

template <int BYTES> DEVICE_FN void ptx_copy_async_if(bool wanted, void *to, const void *from) {
    if constexpr (BYTES == 16) {
        COPY_IF("cg");
    } else {
        COPY_IF("ca");
    }
}

/* Closes a group of this thread's copies. */
DEVICE_FN void commit_copies() {
    if constexpr (CODE_ARCH >= 80)
        asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for all but the latest PENDING groups. Other threads see the data after a barrier. */
template <int PENDING> DEVICE_FN void await_copies() {
    if constexpr (CODE_ARCH >= 80)
        asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

/* Four 8x8 matrices of 16-bit values from shared memory. Lane 8 m + r gives the address of row r of matrix m,
 * and lane 4 r + c receives columns 2 c and 2 c + 1 of row r of each. */
DEVICE_FN void load_matrices(uint32_t (&to)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

DEVICE_FN void load_matrices_transposed(uint32_t (&to)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* c[16 x 8] += a[16 x K] . b[K x 8], where a register holds n = 2 or 4 neighbours along K = 8 n. Lane 4 g + t
 * has, from k = n t on: a[0] of row g, a[1] of row g + 8, b0 of column g, and in a[2], a[3] and b1 the same
 * from k + K / 2 on. Its c[0] and c[1] are columns 2 t and 2 t + 1 of row g, c[2] and c[3] of row g + 8. */
#define MMA(arch, shape_and_types, sum)                                                               \
    SINCE(arch, "mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
                "{%0, %1, %2, %3};"                                                                   \
          : sum(c[0]), sum(c[1]), sum(c[2]), sum(c[3])                                                \
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

DEVICE_FN void ptx_mma_f16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    MMA(80, "m16n8k16.row.col.f32.f16.f16.f32", "+f");
}

DEVICE_FN void ptx_mma_s8(int (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    MMA(80, "m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

/* Half of K. */
DEVICE_FN void ptx_mma_f16_k8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
                 "{%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a0), "r"(a1), "r"(b));
}

DEVICE_FN void ptx_mma_s8_k16(int (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    SINCE(
        80,
        "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a0), "r"(a1), "r"(b));
}

/* Half of K and of the rows. */
DEVICE_FN void ptx_mma_s8_m8k16(int &c0, int &c1, uint32_t a, uint32_t b) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(c0), "+r"(c1)
                 : "r"(a), "r"(b));
}

/* sum + the products of four signed bytes. */
DEVICE_FN int dot_bytes(uint32_t a, uint32_t b, int sum) {
    return __dp4a((int)a, (int)b, sum);
}

DEVICE_FN float half_to_float(uint16_t half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

DEVICE_FN uint16_t half_from_float(float value) {
    uint16_t half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

DEVICE_FN uint32_t half2_from_floats(float first, float second) {
    uint32_t pair;
    if constexpr (CODE_ARCH >= 80)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else
        pair = half_from_float(first) | (uint32_t)half_from_float(second) << 16;
    return pair;
}

DEVICE_FN uint32_t bf16x2_from_floats(float first, float second) {
    uint32_t pair = 0;
    SINCE(80, "cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

/* Two E4M3 values, saturated, the first in the low byte. */
DEVICE_FN uint16_t e4m3x2_from_floats(float first, float second) {
    uint16_t pair = 0;
    SINCE(89, "cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
    return pair;
}

DEVICE_FN uint32_t half2_multiply(uint32_t a, uint32_t b) {
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

DEVICE_FN uint32_t half2_subtract(uint32_t a, uint32_t b) {
    asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

/* 2^x, to 2 units in the last place. */
DEVICE_FN float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#endif
