/* The 16-bit floats: IEEE half precision (F16) and bfloat16 (BF16). Both round to nearest, ties to even. */
#ifndef SLUICE_FORMATS_HALF_H
#define SLUICE_FORMATS_HALF_H

#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define FORMAT_FN static __host__ __device__ __forceinline__
#else
#define FORMAT_FN static inline
#endif

#define F16_MAX 65504.0f

FORMAT_FN float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

FORMAT_FN uint32_t float_to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

FORMAT_FN float f16_to_float(uint16_t half) {
    uint32_t rest = half & 0x7fffu, sign = (uint32_t)(half ^ rest) << 16;
    uint32_t normal = (rest << 13) + (rest >= 0x7c00 ? 224u << 23 : 112u << 23);
    uint32_t subnormal = float_to_bits((float)(int32_t)rest * 0x1p-24f);
    return float_from_bits(sign | (rest < 0x400 ? subnormal : normal));
}

FORMAT_FN uint16_t f16_from_float(float value) {
    uint32_t bits = float_to_bits(value), rest = bits & 0x7fffffffu, half;
    if (rest > 0x7f800000u)
        half = 0x7e00;
    else if (rest >= 143u << 23)
        half = 0x7c00;
    else if (rest < 113u << 23) /* adding 0.5 rounds to a multiple of 2^-24 */
        half = float_to_bits(float_from_bits(rest) + 0.5f) - float_to_bits(0.5f);
    else
        half = (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    return (uint16_t)(half | (bits >> 16 & 0x8000));
}

FORMAT_FN float bf16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << 16);
}

FORMAT_FN uint16_t bf16_from_float(float value) {
    uint32_t bits = float_to_bits(value);
    if ((bits & 0x7fffffffu) > 0x7f800000u)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#endif
