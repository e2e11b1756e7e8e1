/* What CUDA adds to C++: qualifiers, vector types, a thread's coordinates and the scalar built-ins. Only one
 * thread runs at a time, so atomics are plain updates. */
#ifndef SLUICE_EMULATED_LANGUAGE_H
#define SLUICE_EMULATED_LANGUAGE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define __host__
#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

#define VECTORS(name, T)                                \
    struct alignas(2 * sizeof(T)) name##2 {             \
        T x, y;                                         \
    };                                                  \
    struct alignas(4 * sizeof(T)) name##4 {             \
        T x, y, z, w;                                   \
    };                                                  \
    inline name##2 make_##name##2(T x, T y) {           \
        return {x, y};                                  \
    }                                                   \
    inline name##4 make_##name##4(T x, T y, T z, T w) { \
        return {x, y, z, w};                            \
    }
VECTORS(float, float)
VECTORS(int, int)
VECTORS(uint, unsigned)
#undef VECTORS

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
        : x(width), y(height), z(depth) {}
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulated {
extern int arch;
/* Ends the kernel, and fails the GPU for good. */
void fault(const char *reason);

template <typename To, typename From> To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    return __builtin_bit_cast(To, from);
}
} // namespace emulated

inline void __trap() {
    emulated::fault("a kernel trapped");
}
inline void __threadfence() {}
inline float __uint_as_float(unsigned bits) {
    return emulated::same_bits<float>(bits);
}
inline float __int_as_float(int bits) {
    return emulated::same_bits<float>(bits);
}
inline unsigned __float_as_uint(float value) {
    return emulated::same_bits<unsigned>(value);
}
inline int __float_as_int(float value) {
    return emulated::same_bits<int>(value);
}
inline int __float2int_rn(float value) {
    return value != value ? 0 : (int)rintf(fminf(fmaxf(value, -0x1p31f), 0x1.fffffep30f));
}
inline float __fdividef(float x, float y) {
    return x * (fabsf(y) > 0x1p126f ? 0 : 1 / y);
}
inline float rsqrtf(float x) {
    return 1 / sqrtf(x);
}
inline int __popc(unsigned bits) {
    return __builtin_popcount(bits);
}
inline int __ffs(unsigned bits) {
    return __builtin_ffs((int)bits);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return (unsigned)(((uint64_t)high << 32 | low) >> shift % 32);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    uint64_t bytes = (uint64_t)high << 32 | low;
    auto pick = [=](int i) { return (unsigned)(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i; };
    return pick(0) | pick(1) | pick(2) | pick(3);
}

template <typename T> T atomicAdd(T *to, T value) {
    T old = *to;
    *to += value;
    return old;
}

inline unsigned atomicInc(unsigned *counter, unsigned last) {
    unsigned old = *counter;
    *counter = old >= last ? 0 : old + 1;
    return old;
}

#endif
