/* backends/cuda/ptx.cuh for the CPU. That file says what each function does. */
#ifndef SLUICE_EMULATED_PTX_CUH
#define SLUICE_EMULATED_PTX_CUH

#include "machine.h"

#define DEVICE_FN static inline
#define UNROLL
#define NO_UNROLL
#define UNROLL_BY(count)
#define CODE_ARCH emulated::arch

namespace emulated {
inline void since(int first_arch) {
    if (arch < first_arch)
        fault("a kernel used an instruction that this GPU lacks");
}

inline void multiply(int first_arch, warp_instruction *instruction, void *c, const uint32_t (&a)[4],
                     uint32_t b0, uint32_t b1) {
    product operands = {{a[0], a[1], a[2], a[3]}, {b0, b1}, c};
    since(first_arch);
    converge(instruction, &operands);
}

typedef float floats4 __attribute__((vector_size(16)));
typedef short halves8 __attribute__((vector_size(16)));
typedef int words4 __attribute__((vector_size(16)));

inline floats4 widen(uint32_t pair) {
    return __builtin_ia32_vcvtph2ps((halves8)words4{(int)pair});
}

inline uint32_t narrow(floats4 values) {
    return ((words4)__builtin_ia32_vcvtps2ph(values, 0))[0];
}
} // namespace emulated

template <typename T> DEVICE_FN T *shared_memory() {
    return (T *)emulated::shared_begin;
}
DEVICE_FN void await_earlier_kernels() {
    emulated::note_awaited();
}
DEVICE_FN uint32_t unhoisted(uint32_t value) {
    return value;
}
DEVICE_FN void sync_block(int line = __builtin_LINE()) {
    emulated::block_barrier(line);
}
DEVICE_FN void sync_warp() {
    emulated::converge(emulated::meet, nullptr);
}

template <typename T> DEVICE_FN T shuffle(T value, int lane) {
    emulated::exchange operands = {emulated::same_bits<uint32_t>(value), lane, 0};
    emulated::converge(emulated::exchange_values, &operands);
    return emulated::same_bits<T>(operands.result);
}

template <typename T> DEVICE_FN T shuffle_xor(T value, int mask) {
    return shuffle(value, (int)threadIdx.x ^ mask);
}

DEVICE_FN uint32_t warp_ballot(bool vote) {
    emulated::exchange operands = {vote, 0, 0};
    emulated::converge(emulated::count_votes, &operands);
    return operands.result;
}

DEVICE_FN uint32_t ptx_warp_largest(uint32_t value) {
    emulated::exchange operands = {value, 0, 0};
    emulated::since(80);
    emulated::converge(emulated::find_largest, &operands);
    return operands.result;
}

template <typename T> DEVICE_FN T load_coherent(const T *from) {
    return *from;
}
DEVICE_FN void prefetch(const void *) {}

template <int BYTES> DEVICE_FN void ptx_copy_async(void *to, const void *from, bool wanted) {
    /* The scheduler is not instrumented, so the source is read here. */
    char data[BYTES] = {};
    if (wanted)
        memcpy(data, from, BYTES);
    if ((uintptr_t)from % BYTES)
        emulated::fault("an asynchronous copy is misaligned");
    emulated::since(80);
    emulated::start_copy(to, data, BYTES);
}

template <int BYTES> DEVICE_FN void ptx_copy_async_if(bool wanted, void *to, const void *from) {
    if (wanted)
        ptx_copy_async<BYTES>(to, from, true);
}

DEVICE_FN void commit_copies() {
    emulated::commit_group();
}
template <int PENDING> DEVICE_FN void await_copies() {
    emulated::await_groups(PENDING);
}

DEVICE_FN void load_matrices(uint32_t (&to)[4], const void *row) {
    emulated::matrix_load operands = {to, row};
    emulated::converge(emulated::load_plain, &operands);
}

DEVICE_FN void load_matrices_transposed(uint32_t (&to)[4], const void *row) {
    emulated::matrix_load operands = {to, row};
    emulated::converge(emulated::load_transposed, &operands);
}

#define MMA(name, Sum, first_arch, instruction)                                        \
    DEVICE_FN void name(Sum(&c)[4], const uint32_t(&a)[4], uint32_t b0, uint32_t b1) { \
        emulated::multiply(first_arch, emulated::instruction, c, a, b0, b1);           \
    }
MMA(ptx_mma_f16, float, 80, f16_m16n8k16)
MMA(ptx_mma_s8, int, 80, s8_m16n8k32)

DEVICE_FN void ptx_mma_f16_k8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    emulated::multiply(75, emulated::f16_m16n8k8, c, {a0, a1}, b, 0);
}

DEVICE_FN void ptx_mma_s8_k16(int (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    emulated::multiply(80, emulated::s8_m16n8k16, c, {a0, a1}, b, 0);
}

DEVICE_FN void ptx_mma_s8_m8k16(int &c0, int &c1, uint32_t a, uint32_t b) {
    int c[2] = {c0, c1};
    emulated::multiply(75, emulated::s8_m8n8k16, c, {a}, b, 0);
    c0 = c[0], c1 = c[1];
}

DEVICE_FN int dot_bytes(uint32_t a, uint32_t b, int sum) {
    auto term = [=](int shift) { return (int8_t)(a >> shift) * (int8_t)(b >> shift); };
    return sum + term(0) + term(8) + term(16) + term(24);
}

DEVICE_FN float half_to_float(uint16_t half) {
    return emulated::widen(half)[0];
}
DEVICE_FN uint32_t half2_from_floats(float first, float second) {
    return emulated::narrow(emulated::floats4{first, second});
}
DEVICE_FN uint16_t half_from_float(float value) {
    return (uint16_t)half2_from_floats(value, 0);
}

DEVICE_FN uint32_t bf16x2_from_floats(float first, float second) {
    auto nearest = [](float value) {
        uint32_t bits = __float_as_uint(value);
        return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    emulated::since(80);
    return nearest(first) | nearest(second) << 16;
}

DEVICE_FN uint16_t e4m3x2_from_floats(float first, float second) {
    emulated::since(89);
    return (uint16_t)(emulated::e4m3_from_float(first) | emulated::e4m3_from_float(second) << 8);
}

DEVICE_FN uint32_t half2_multiply(uint32_t a, uint32_t b) {
    return emulated::narrow(emulated::widen(a) * emulated::widen(b));
}
DEVICE_FN uint32_t half2_subtract(uint32_t a, uint32_t b) {
    return emulated::narrow(emulated::widen(a) - emulated::widen(b));
}
DEVICE_FN float fast_exp2(float x) {
    return x < -126 ? 0 : exp2f(x);
}

#endif
