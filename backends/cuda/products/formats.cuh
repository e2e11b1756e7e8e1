/* The formats of core/formats as types, for kernels that switch among them, and the decoding of any row. */
#ifndef SLUICE_CUDA_FORMATS_CUH
#define SLUICE_CUDA_FORMATS_CUH

#include "products/words.cuh"

/* A unit is the weights that share a scale. */
#define FORMAT_TYPE(name, NAME, id, block, bytes, header, group, top, centre, offsets)                    \
    struct name##_format {                                                                                \
        static constexpr uint32_t ID = (id), BLOCK = (block), BYTES = (bytes), HEADER = (header);         \
        static constexpr uint32_t UNIT = (group), CENTRE = (centre);                                      \
        static constexpr bool OFFSETS = (offsets);                                                        \
        static_assert(CENTRE <= 128 && (top)-CENTRE <= 127, "a code less the centre fits a signed byte"); \
        DEVICE_FN float scale(block_view b, uint32_t unit) {                                              \
            return name##_scale(b) * (float)name##_subscale(b, (int)unit);                                \
        }                                                                                                 \
        DEVICE_FN float offset(block_view b, uint32_t unit) {                                             \
            return name##_offset(b) * (float)name##_suboffset(b, (int)unit);                              \
        }                                                                                                 \
        /* Weights i to i + 3 as signed bytes. */                                                         \
        DEVICE_FN uint32_t codes(block_view b, uint32_t i) {                                              \
            uint32_t four = name##_code(b, (int)i);                                                       \
            return CENTRE ? (four + CODE_ALL(128 - CENTRE)) ^ CODE_ALL(128) : four;                       \
        }                                                                                                 \
    };
BLOCK_FORMATS(FORMAT_TYPE)
#undef FORMAT_TYPE

/* Calls `visit` with a value of a block format's type. */
template <typename Visitor> DEVICE_FN void with_block_format(uint32_t format, Visitor visit) {
    switch (format) {
#define VISIT(name, NAME, id, ...) \
    case id:                       \
        return visit(name##_format{});
        BLOCK_FORMATS(VISIT)
#undef VISIT
    }
}

DEVICE_FN block_view view_in_global(const uint8_t *row) {
    uint32_t shift = (uintptr_t)row % 4;
    return {row - shift, shift, BOUNDED};
}

SHARED_FN bool is_float_format(uint32_t format) {
    return format == FORMAT_F32 || format == FORMAT_F16 || format == FORMAT_BF16;
}

DEVICE_FN float widen_half(uint32_t format, uint32_t half) {
    return format == FORMAT_F16 ? half_to_float((uint16_t)half) : __uint_as_float(half << 16);
}

DEVICE_FN float float_weight(uint32_t format, const uint8_t *row, uint32_t i) {
    return format == FORMAT_F32 ? ((const float *)row)[i] : widen_half(format, ((const uint16_t *)row)[i]);
}

/* Elements `first` to `first` + 3 of a row, with zeros past its width. `first` is a multiple of 4. */
DEVICE_FN float4 load_four(const float *row, uint32_t first, uint32_t width) {
    if (first + 4 <= width && (uintptr_t)row % sizeof(float4) == 0)
        return *(const float4 *)(row + first);
    auto one = [=](uint32_t i) { return first + i < width ? row[first + i] : 0.0f; };
    return make_float4(one(0), one(1), one(2), one(3));
}

DEVICE_FN void store_four(float *row, uint32_t first, uint32_t width, float4 four) {
    if (first + 4 <= width && (uintptr_t)row % sizeof(float4) == 0) {
        *(float4 *)(row + first) = four;
        return;
    }
    const float values[] = {four.x, four.y, four.z, four.w};
    UNROLL
    for (uint32_t i = 0; i < 4; i++)
        if (first + i < width)
            row[first + i] = values[i];
}

DEVICE_FN void join_fours(float4 low, float4 high, float (&eight)[8]) {
    eight[0] = low.x, eight[1] = low.y, eight[2] = low.z, eight[3] = low.w;
    eight[4] = high.x, eight[5] = high.y, eight[6] = high.z, eight[7] = high.w;
}

DEVICE_FN void widen_eight(uint32_t format, uint4 halves, float (&eight)[8]) {
    const uint32_t pairs[] = {halves.x, halves.y, halves.z, halves.w};
    UNROLL
    for (int i = 0; i < 8; i++)
        eight[i] = widen_half(format, pairs[i / 2] >> i % 2 * 16 & 0xffff);
}

/* As load_four, for a row of any float format. `first` is a multiple of 8. */
DEVICE_FN void load_eight(uint32_t format, const uint8_t *row, uint32_t first, uint32_t width,
                          float (&eight)[8]) {
    if (first + 8 > width || (uintptr_t)row % sizeof(uint4)) {
        UNROLL
        for (uint32_t i = 0; i < 8; i++)
            eight[i] = first + i < width ? float_weight(format, row, first + i) : 0;
    } else if (format == FORMAT_F32) {
        join_fours(((const float4 *)row)[first / 4], ((const float4 *)row)[first / 4 + 1], eight);
    } else {
        widen_eight(format, ((const uint4 *)row)[first / 8], eight);
    }
}

/* The same for every format. */
DEVICE_FN void decode_eight(uint32_t format, const uint8_t *row, uint32_t first, uint32_t width,
                            float (&eight)[8]) {
    if (is_float_format(format) || first >= width)
        return load_eight(format, row, first, width, eight);
    with_block_format(format, [&](auto type) {
        using F = decltype(type);
        block_view block = view_in_global(row) + (F::HEADER + first / F::BLOCK * F::BYTES);
        uint32_t within = first % F::BLOCK / 8 * 8;
        float factor = row_scale(view_in_global(row), F::HEADER),
              scale = factor * F::scale(block, within / F::UNIT);
        float offset = F::OFFSETS ? factor * F::offset(block, within / F::UNIT) : 0;
        const uint32_t codes[] = {F::codes(block, within), F::codes(block, within + 4)};
        UNROLL
        for (uint32_t i = 0; i < 8; i++)
            eight[i] = scale * (float)(int8_t)(codes[i / 4] >> i % 4 * 8) + offset;
    });
}

#endif
