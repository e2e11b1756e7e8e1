#include "formats/format.h"

#include "base/common.h"

static void decode_f32(const uint8_t *row, float *out, size_t count) {
    memcpy(out, row, count * sizeof *out);
}

#define HALF_DECODER(name)                                                          \
    static void decode_##name(const uint8_t *row, float *out, size_t count) {       \
        for (size_t i = 0; i < count; i++)                                          \
            out[i] = name##_to_float((uint16_t)(row[2 * i] | row[2 * i + 1] << 8)); \
    }
HALF_DECODER(f16)
HALF_DECODER(bf16)

#define BLOCK_DECODER(name, NAME, id, block, bytes, group, bits, centre, offsets)      \
    static void decode_##name(const uint8_t *row, float *out, size_t count) {          \
        for (; count; count -= (block), row += (bytes), out += (block))                \
            for (int g = 0; g < (block) / (group); g++) {                              \
                float scale = name##_scale(row) * (float)name##_subscale(row, g);      \
                float offset = name##_offset(row) * (float)name##_suboffset(row, g);   \
                for (int i = g * (group); i < (g + 1) * (group); i++)                  \
                    out[i] = scale * (float)(name##_code(row, i) - (centre)) + offset; \
            }                                                                          \
    }
BLOCK_FORMATS(BLOCK_DECODER)

#define FLOAT_ENTRY(name, NAME, id, bytes) {#NAME, id, 1, bytes, decode_##name},
#define BLOCK_ENTRY(name, NAME, id, block, bytes, ...) {#NAME, id, block, bytes, decode_##name},
static const format_info formats[] = {FLOAT_FORMATS(FLOAT_ENTRY) BLOCK_FORMATS(BLOCK_ENTRY)};

const format_info *format_at(size_t index) {
    return index < COUNT_OF(formats) ? &formats[index] : NULL;
}

const format_info *format_find(uint32_t id) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i].id == id)
            return &formats[i];
    return NULL;
}

const char *format_gguf_name(uint32_t id) {
    static const char *const unsupported[] = {
        [9] = "Q8_1",     [10] = "Q2_K",  [11] = "Q3_K",   [15] = "Q8_K",  [16] = "IQ2_XXS", [17] = "IQ2_XS",
        [18] = "IQ3_XXS", [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S", [22] = "IQ2_S",   [23] = "IQ4_XS",
        [24] = "I8",      [25] = "I16",   [26] = "I32",    [27] = "I64",   [28] = "F64",     [29] = "IQ1_M",
        [34] = "TQ1_0",   [35] = "TQ2_0", [40] = "NVFP4",  [41] = "Q1_0",  [42] = "Q2_0"};
    const format_info *format = format_find(id);
    if (format)
        return format->name;
    return id < COUNT_OF(unsupported) ? unsupported[id] : NULL;
}

bool format_decode_row(uint32_t id, const void *row, float *out, size_t count) {
    const format_info *format = format_find(id);
    if (format)
        format->decode(row, out, count);
    return format;
}
