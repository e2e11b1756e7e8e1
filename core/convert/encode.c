/* Each encoder finds its scales, rounds them to what the block can store, and only then picks the codes. The
 * layouts are described in core/formats. */
#include "convert/encode.h"

#include "convert/fit.h"

#include <float.h>
#include <math.h>

static void store_u16(uint8_t *at, uint16_t value) {
    memcpy(at, &value, sizeof value);
}

static void encode_f32(const float *weights, uint8_t *out, size_t count) {
    memcpy(out, weights, count * sizeof *weights);
}

static void encode_f16(const float *weights, uint8_t *out, size_t count) {
    for (size_t i = 0; i < count; i++)
        store_u16(out + 2 * i, f16_from_float(weights[i]));
}

static void encode_bf16(const float *weights, uint8_t *out, size_t count) {
    for (size_t i = 0; i < count; i++)
        store_u16(out + 2 * i, bf16_from_float(weights[i]));
}

/* Stores and returns the F16 step with which `steps` of them reach `largest`. Small steps are coarse in F16,
 * and one rounded down too far would clip. */
static float store_step(uint8_t *at, float largest, float steps) {
    uint16_t half = f16_from_float(largest / steps);
    if (fabsf(f16_to_float(half)) * (fabsf(steps) + 0.49f) < fabsf(largest))
        half++;
    store_u16(at, half);
    return f16_to_float(half);
}

static void encode_q8_0(const float *restrict weights, uint8_t *restrict out, size_t count) {
    for (; count; count -= 32, weights += 32, out += 34) {
        float inverse = fit_inverse(store_step(out, encode_largest(weights, 32), 127));
        for (int i = 0; i < 32; i++)
            out[2 + i] = (uint8_t)(int)fit_round(weights[i] * inverse);
    }
}

/* The low nibbles of `count` codes, and above them those of the next `count`. */
static void pack_nibbles(const uint8_t *restrict codes, uint8_t *restrict out, int count) {
    for (int i = 0; i < count; i++)
        out[i] = (uint8_t)((codes[i] & 15) | codes[count + i] << 4);
}

static void pack_fifth_bits(const uint8_t *codes, uint8_t *out) {
    uint32_t bits = 0;
    for (int i = 0; i < 32; i++)
        bits |= (uint32_t)(codes[i] >> 4) << i;
    memcpy(out, &bits, sizeof bits);
}

/* Q4_0 and Q5_0, a block in each lane. */
static void encode_small_blocks(const float *weights, uint8_t *out, size_t count, int bits) {
    const int centre = 1 << (bits - 1), bytes = 2 + 4 * bits;
    for (size_t done = 0; done < count; done += 32 * FIT_LANES) {
        int blocks = (int)MIN((count - done) / 32, FIT_LANES);
        fit_groups groups;
        uint8_t codes[FIT_LANES][32];
        fit_load(&groups, weights + done, blocks, 32, -centre, centre - 1);
        fit_lines lines = fit_scales(&groups);
        for (int block = 0; block < blocks; block++)
            lines.scale[block] = store_step(out + block * bytes, lines.scale[block] * centre, centre);
        fit_codes(&groups, &lines, (uint8_t *)codes);
        for (int block = 0; block < blocks; block++, out += bytes) {
            if (bits == 5)
                pack_fifth_bits(codes[block], out + 2);
            pack_nibbles(codes[block], out + bytes - 16, 16);
        }
    }
}

static void encode_q4_0(const float *weights, uint8_t *out, size_t count) {
    encode_small_blocks(weights, out, count, 4);
}

static void encode_q5_0(const float *weights, uint8_t *out, size_t count) {
    encode_small_blocks(weights, out, count, 5);
}

/* What a K-quant block can store: scales and offsets that are small multiples of two steps. */
typedef struct {
    float scale_step, offset_step;
    float lowest, highest; /* multiples */
} grid;

typedef struct {
    int scale[FIT_LANES], offset[FIT_LANES];
} multiples;

static int multiple_beside(const grid *g, float value, float step, int above) {
    float below = fit_round(value * fit_inverse(step) - 0.5f);
    return (int)MAX(g->lowest, MIN(below + (float)above, g->highest));
}

/* Moves each line to the best of the grid points around it, and picks the codes. */
static multiples snap(const fit_groups *groups, const fit_lines *ideal, const grid *g, uint8_t *codes) {
    multiples best = {0};
    fit_lines best_lines = {0};
    float least[FIT_LANES];
    for (int corner = 0; corner < (g->offset_step != 0 ? 4 : 2); corner++) {
        multiples tried;
        fit_lines lines;
        float errors[FIT_LANES];
        for (int lane = 0; lane < FIT_LANES; lane++) {
            tried.scale[lane] = multiple_beside(g, ideal->scale[lane], g->scale_step, corner % 2);
            tried.offset[lane] = multiple_beside(g, ideal->offset[lane], g->offset_step, corner / 2);
            lines.scale[lane] = g->scale_step * (float)tried.scale[lane];
            lines.offset[lane] = g->offset_step * (float)tried.offset[lane];
        }
        fit_errors(groups, &lines, errors);
        for (int lane = 0; lane < FIT_LANES; lane++)
            if (!corner || errors[lane] < least[lane]) {
                least[lane] = errors[lane];
                best.scale[lane] = tried.scale[lane];
                best.offset[lane] = tried.offset[lane];
                best_lines.scale[lane] = lines.scale[lane];
                best_lines.offset[lane] = lines.offset[lane];
            }
    }
    fit_codes(groups, &best_lines, codes);
    return best;
}

/* The value of largest magnitude, starting from `largest`. */
static float extreme(const float values[FIT_LANES], float largest) {
    for (int lane = 0; lane < FIT_LANES; lane++)
        largest = fabsf(values[lane]) > fabsf(largest) ? values[lane] : largest;
    return largest;
}

static void encode_q5_1(const float *weights, uint8_t *out, size_t count) {
    for (size_t done = 0; done < count; done += 32 * FIT_LANES) {
        int blocks = (int)MIN((count - done) / 32, FIT_LANES);
        fit_groups groups;
        uint8_t codes[FIT_LANES][32];
        fit_load(&groups, weights + done, blocks, 32, 0, 31);
        fit_lines lines = fit_scales_and_offsets(&groups);
        for (int block = 0; block < blocks; block++) {
            lines.scale[block] = store_step(out + block * 24, lines.scale[block] * 31, 31);
            lines.offset[block] =
                store_step(out + block * 24 + 2, MAX(-F16_MAX, MIN(lines.offset[block], F16_MAX)), 1);
        }
        fit_codes(&groups, &lines, (uint8_t *)codes);
        for (int block = 0; block < blocks; block++, out += 24) {
            pack_fifth_bits(codes[block], out + 4);
            pack_nibbles(codes[block], out + 8, 16);
        }
    }
}

/* Q4_K and Q5_K. */
static void encode_offset_blocks(const float *weights, uint8_t *out, size_t count, int bits) {
    const int bytes = 16 + 32 * bits;
    for (; count; count -= 256, weights += 256, out += bytes) {
        fit_groups groups;
        uint8_t codes[256];
        fit_load(&groups, weights, 8, 32, 0, (1 << bits) - 1);
        fit_lines ideal = fit_scales_and_offsets(&groups);
        grid g = {store_step(out, extreme(ideal.scale, 0), 63),
                  -store_step(out + 2, fabsf(extreme(ideal.offset, 0)), 63), 0, 63};
        multiples six = snap(&groups, &ideal, &g, codes);
        for (int i = 0; i < 4; i++) {
            out[4 + i] = (uint8_t)(six.scale[i] | six.scale[4 + i] >> 4 << 6);
            out[8 + i] = (uint8_t)(six.offset[i] | six.offset[4 + i] >> 4 << 6);
            out[12 + i] = (uint8_t)((six.scale[4 + i] & 15) | six.offset[4 + i] << 4);
            pack_nibbles(codes + 64 * i, out + bytes - 128 + 32 * i, 32);
        }
        for (int i = 0; bits == 5 && i < 32; i++) {
            out[16 + i] = 0;
            for (int group = 0; group < 8; group++)
                out[16 + i] |= (uint8_t)(codes[32 * group + i] >> 4 << group);
        }
    }
}

static void encode_q4_k(const float *weights, uint8_t *out, size_t count) {
    encode_offset_blocks(weights, out, count, 4);
}

static void encode_q5_k(const float *weights, uint8_t *out, size_t count) {
    encode_offset_blocks(weights, out, count, 5);
}

static void encode_q6_k(const float *weights, uint8_t *out, size_t count) {
    for (; count; count -= 256, weights += 256, out += 210) {
        fit_groups halves[2];
        fit_lines ideal[2];
        for (int half = 0; half < 2; half++) {
            fit_load(&halves[half], weights + 128 * half, 8, 16, -32, 31);
            ideal[half] = fit_scales(&halves[half]);
        }
        float largest = extreme(ideal[0].scale, extreme(ideal[1].scale, 0));
        grid g = {store_step(out + 208, largest, -128), 0, -128, 127};
        for (int half = 0; half < 2; half++) {
            uint8_t codes[128];
            multiples eight = snap(&halves[half], &ideal[half], &g, codes);
            pack_nibbles(codes, out + 64 * half, 64);
            for (int i = 0; i < 32; i++)
                out[128 + 32 * half + i] = (uint8_t)(codes[i] >> 4 | codes[32 + i] >> 4 << 2 |
                                                     codes[64 + i] >> 4 << 4 | codes[96 + i] >> 4 << 6);
            for (int i = 0; i < 8; i++)
                out[192 + 8 * half + i] = (uint8_t)eight.scale[i];
        }
    }
}

/* Picks the nearest of 0, 1/2, 1, 3/2, 2, 3, 4 and 6 times `scale`, for up to 32 weights. Returns the squared
 * error, in units of half that scale. */
static float fp4_codes(const float *restrict weights, int count, float scale, uint8_t *restrict codes) {
    float inverse = 2 / scale, errors[32], sum = 0;
    for (int i = 0; i < count; i++) {
        float size = fabsf(weights[i]) * inverse;
        int code = (size > 0.5f) + (size > 1.5f) + (size > 2.5f) + (size > 3.5f) + (size > 5) + (size > 7) +
                   (size > 10);
        errors[i] = size - (float)(code + (code > 4) * (code - 4) + (code > 6) * 2);
        codes[i] = (uint8_t)(code | (weights[i] < 0) << 3);
    }
    for (int i = 0; i < count; i++)
        sum += errors[i] * errors[i];
    return sum;
}

/* With the scale that puts the largest weight between 4 and 8, it may be clipped at 6; the next is coarser.
 * One of the two is exact for weights that were MXFP4 before. */
static void encode_mxfp4(const float *weights, uint8_t *out, size_t count) {
    for (; count; count -= 32, weights += 32, out += 17) {
        int exponent = MAX((int)(float_to_bits(encode_largest(weights, 32)) >> 23) - 2, 1);
        uint8_t codes[2][32];
        float scale = float_from_bits((uint32_t)exponent << 23);
        bool coarser =
            4 * fp4_codes(weights, 32, 2 * scale, codes[1]) < fp4_codes(weights, 32, scale, codes[0]);
        out[0] = (uint8_t)(exponent + coarser);
        pack_nibbles(codes[coarser], out + 1, 16);
    }
}

/* A group's scale has the bits of the F16 that is 256 times smaller, without the lowest seven. */
static void encode_nvfp4(const float *weights, uint8_t *out, size_t count) {
    for (; count; count -= 64, out += 36)
        for (int group = 0; group < 4; group++, weights += 16) {
            uint8_t codes[16];
            out[group] = (uint8_t)MAX((f16_from_float(encode_largest(weights, 16) / 6 / 256) + 64) >> 7, 1);
            fp4_codes(weights, 16, 256 * f16_to_float((uint16_t)(out[group] << 7)), codes);
            pack_nibbles(codes, out + 4 + 8 * group, 8);
        }
}

/* Most block formats keep their scales in F16. */
static const encoder encoders[] = {
    {FORMAT_F32, FLT_MAX, encode_f32},       {FORMAT_F16, F16_MAX, encode_f16},
    {FORMAT_BF16, 0x1.fep127f, encode_bf16}, {FORMAT_Q8_0, F16_MAX, encode_q8_0},
    {FORMAT_Q4_0, F16_MAX, encode_q4_0},     {FORMAT_Q5_0, F16_MAX, encode_q5_0},
    {FORMAT_Q4_K, F16_MAX, encode_q4_k},     {FORMAT_Q6_K, F16_MAX, encode_q6_k},
    {FORMAT_Q5_1, F16_MAX, encode_q5_1},     {FORMAT_Q5_K, F16_MAX, encode_q5_k},
    {FORMAT_MXFP4, 0x1p126f, encode_mxfp4},  {FORMAT_NVFP4, 6 * 448, encode_nvfp4},
};

const encoder *encoder_find(uint32_t format) {
    for (size_t i = 0; i < COUNT_OF(encoders); i++)
        if (encoders[i].format == format)
            return &encoders[i];
    return NULL;
}
