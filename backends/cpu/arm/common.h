/* What both Arm levels start from: their choices, and the primitives of templates/vector.h in NEON. It comes
 * before the formats' headers, to replace their HALF_TO_FLOAT. */
#ifndef SLUICE_CPU_ARM_COMMON_H
#define SLUICE_CPU_ARM_COMMON_H

#include <arm_neon.h>

#define LANES 4
#define TILE_TOKENS 4
#define DOT_ROWS 2
#define DOT_TOKENS 4
#define PAIRED_SUMS 0
#define SIGNED_TILES "arm/multiply.h"
#define HALF_TO_FLOAT(half) ((float)vreinterpret_f16_u16(vdup_n_u16(half))[0])

/* For attention, whose words arm/attend.h multiplies a byte at a time. No sum can overflow then, so the
 * largest word of a row is always the largest whose high byte, rounded, is signed. */
#define WORD_LENGTH 32512.0f
#define VALUE_PEAK WORD_LENGTH
#define WEIGHT_SUM (KEY_BLOCK * WORD_LENGTH)
#define SUM_UNIT 256.0f
#define KEY_STEP 8

#include "templates/vector.h"

/* Elements of `bits` bits from the front (side 0) or the back of two vectors, in turn. */
#define ZIP(bits, side, a, b) SHUFFLE(vzip, bits, side, a, b)
/* The even (side 0) or the odd elements of one vector, and then those of the other. */
#define UNZIP(bits, side, a, b) SHUFFLE(vuzp, bits, side, a, b)
/* The even or the odd elements of two vectors, in turn. */
#define MERGE(bits, side, a, b) SHUFFLE(vtrn, bits, side, a, b)
#define SHUFFLE(kind, bits, side, a, b)                                         \
    ((vi)((side) ? kind##2q_u##bits((elements_##bits)(a), (elements_##bits)(b)) \
                 : kind##1q_u##bits((elements_##bits)(a), (elements_##bits)(b))))
typedef uint8x16_t elements_8;
typedef uint16x8_t elements_16;
typedef uint32x4_t elements_32;
typedef uint64x2_t elements_64;

/* A chunk's 32 bytes lie in two registers. In a union, GCC would copy them to two that are neighbours. */
typedef __int128 chunk_sides __attribute__((vector_size(CHUNK)));

KERNEL_FN chunk_bytes join(uint8x16_t front, uint8x16_t back) {
    return (chunk_bytes)(chunk_sides){(__int128)front, (__int128)back};
}

KERNEL_FN uint8x16_t side_of(chunk_bytes bytes, int side) {
    return (uint8x16_t)((chunk_sides)bytes)[side];
}

KERNEL_FN vi load_bytes(const void *sixteen) {
    return (vi)vld1q_u8(sixteen);
}

KERNEL_FN vf max_floats(vf a, vf b) {
    return vmaxq_f32(a, b);
}

KERNEL_FN vi max_ints(vi a, vi b) {
    return vmaxq_s32(a, b);
}

KERNEL_FN vi round_floats(vf x) {
    return vcvtnq_s32_f32(x);
}

KERNEL_FN vf load_halves(const uint16_t *halves) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(halves)));
}

KERNEL_FN void store_halves(uint16_t *halves, vf x) {
    vst1_u16(halves, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}

KERNEL_FN vi load_int8(const uint8_t *bytes) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8((int8x16_t)splat_word(bytes)))));
}

KERNEL_FN void store_int8(int8_t *out, const vi *x) {
    UNROLL
    for (int side = 0; side < 2; side++, x += 4)
        vst1q_s8(out + 16 * side, (int8x16_t)UNZIP(8, 0, UNZIP(16, 0, x[0], x[1]), UNZIP(16, 0, x[2], x[3])));
}

KERNEL_FN void store_int16(int16_t *out, vi low, vi high) {
    vst1q_u8((uint8_t *)out, (uint8x16_t)UNZIP(16, 0, low, high));
}

/* out[j] holds lane j of each of x. */
KERNEL_FN void transpose(vi out[LANES], const vi x[LANES]) {
    UNROLL
    for (int j = 0; j < LANES; j++)
        out[j] = ZIP(32, j % 2, ZIP(32, j / 2, x[0], x[2]), ZIP(32, j / 2, x[1], x[3]));
}

KERNEL_FN void rows_to_lanes(vi out[CHUNK / 4], const chunk_bytes rows[LANES]) {
    UNROLL
    for (int side = 0; side < 2; side++) {
        vi x[LANES];
        UNROLL
        for (int r = 0; r < LANES; r++)
            x[r] = (vi)side_of(rows[r], side);
        transpose(out + LANES * side, x);
    }
}

#endif
