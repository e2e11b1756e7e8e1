/* Normalising and packing rows of activations, by a kernel of their own or by the block that needs them. */
#ifndef SLUICE_CUDA_INPUTS_CUH
#define SLUICE_CUDA_INPUTS_CUH

#include "products/product.cuh"

/* Adding a small integer to the bits of 1.5 * 2^23 adds it to the value, which saves conversions both ways.
 */
constexpr float INTEGER_ORIGIN = 12582912.0f;
constexpr int INTEGER_ORIGIN_BITS = 0x4b400000;

/* A lane's eight elements of the group that its quad shares. */
DEVICE_FN void load_group(const float *row, uint32_t group, uint32_t width, float (&x)[8]) {
    uint32_t first = group * GROUP + lane_index() % 4 * 4;
    join_fours(load_four(row, first, width), load_four(row, first + 16, width), x);
}

DEVICE_FN uint32_t join_low_bytes(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    return __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
}

/* The whole warp calls this, but a quad with a null row writes nothing. */
DEVICE_FN void pack_group(const float (&x)[8], uint8_t *row, uint32_t group) {
    /* Compared as integers, a NaN is the largest, so it reaches the step and the results. */
    uint32_t largest = 0, codes[8];
    UNROLL
    for (float value : x)
        largest = larger(largest, __float_as_uint(value) & 0x7fffffff);
    largest = larger(largest, shuffle_xor(largest, 1));
    largest = larger(largest, shuffle_xor(largest, 2));
    float step = __uint_as_float(largest) * (1.0f / 127), inverse = __fdividef(1, fmaxf(step, 0x1p-120f));
    UNROLL
    for (int i = 0; i < 8; i++)
        codes[i] = __float_as_uint(fmaf(x[i], inverse, INTEGER_ORIGIN));
    uint2 bytes = make_uint2(join_low_bytes(codes[0], codes[1], codes[2], codes[3]),
                             join_low_bytes(codes[4], codes[5], codes[6], codes[7]));
    int sum = warp_sum<4>(dot_bytes(bytes.x, 0x01010101, dot_bytes(bytes.y, 0x01010101, 0)));
    if (!row)
        return;
    uint8_t *segment = row + group / 4 * SEGMENT_BYTES;
    ((uint2 *)segment)[group % 4 * 4 + lane_index() % 4] = bytes;
    if (lane_index() % 4 == 0)
        ((float2 *)(segment + SEGMENT))[group % 4] = make_float2(step, step * (float)sum);
}

DEVICE_FN void store_group(float *row, uint32_t group, uint32_t width, const float (&x)[8]) {
    uint32_t first = group * GROUP + lane_index() % 4 * 4;
    store_four(row, first, width, make_float4(x[0], x[1], x[2], x[3]));
    store_four(row, first + 16, width, make_float4(x[4], x[5], x[6], x[7]));
}

/* Counts through the chunks of several rows, which the warps of a block take in turn. */
struct chunk_cursor {
    uint32_t row, chunk, chunks, row_step, chunk_step;
    __device__ explicit chunk_cursor(uint32_t width) : chunks(divide_up(width, CHUNK)) {
        uint32_t warps = blockDim.x / WARP;
        row = warp_index() / chunks, chunk = warp_index() - row * chunks;
        row_step = warps / chunks, chunk_step = warps - row_step * chunks;
    }
    __device__ void advance() {
        row += row_step, chunk += chunk_step;
        if (chunk >= chunks)
            row++, chunk -= chunks;
    }
    __device__ uint32_t group() const {
        return chunk * (CHUNK / GROUP) + lane_index() / 4;
    }
};

/* Where prepare_rows puts its rows, counted from its first. Each may be absent. */
struct prepared_rows {
    rows<float> normalised, copy;
    rows<uint8_t> packed;
};

/* Squares are summed chunk by chunk, so the result does not depend on the size of the block. */
DEVICE_FN void sum_squares(const product_input &input, uint32_t first, uint32_t count, float *squares) {
    for (chunk_cursor at(input.width); at.row < count; at.advance()) {
        float x[8], sum = 0;
        load_group(input.x[first + at.row], at.group(), input.width, x);
        if (at.group() * GROUP < input.width)
            prefetch(input.norm + at.group() * GROUP);
        UNROLL
        for (float value : x)
            sum = fmaf(value, value, sum);
        sum = warp_sum(sum);
        if (lane_index() == 0)
            squares[at.row * at.chunks + at.chunk] = sum;
    }
    sync_block();
}

DEVICE_FN void normalise(const product_input &input, const chunk_cursor &at, const float *squares,
                         float (&x)[8]) {
    float weight[8], sum = 0;
    load_group(input.norm, at.group(), input.width, weight);
    for (uint32_t chunk = 0; chunk < at.chunks; chunk++)
        sum += squares[at.row * at.chunks + chunk];
    float factor = rsqrtf(__fdividef(sum, (float)input.width) + input.epsilon);
    UNROLL
    for (int i = 0; i < 8; i++)
        x[i] = x[i] * factor * weight[i];
}

/* By the whole block. With a norm, `squares` is shared memory for a float per chunk of each row. */
DEVICE_FN void prepare_rows(const product_input &input, uint32_t first, uint32_t count,
                            const prepared_rows &to, float *squares) {
    if (input.norm)
        sum_squares(input, first, count, squares);
    for (chunk_cursor at(input.width); at.row < count; at.advance()) {
        float x[8];
        load_group(input.x[first + at.row], at.group(), input.width, x);
        if (input.norm)
            normalise(input, at, squares, x);
        if (to.normalised.data)
            store_group(to.normalised[at.row], at.group(), input.width, x);
        if (to.copy.data)
            store_group(to.copy[at.row], at.group(), input.width, x);
        if (to.packed.data)
            pack_group(x, to.packed[at.row], at.group());
    }
}

#endif
