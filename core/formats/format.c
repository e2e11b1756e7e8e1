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

#define BLOCK_DECODER(name, NAME, id, block, bytes, header, group, top, centre, offsets)                  \
    static void decode_##name(const uint8_t *row, float *out, size_t count) {                             \
        for (const uint8_t *b = row + (header); count; count -= (block), b += (bytes), out += (block))    \
            for (int g = 0; g < (block) / (group); g++) {                                                 \
                float scale = row_scale(row, header) * name##_scale(b) * (float)name##_subscale(b, g);    \
                float offset = row_scale(row, header) * name##_offset(b) * (float)name##_suboffset(b, g); \
                for (int i = g * (group); i < (g + 1) * (group); i++)                                     \
                    out[i] = scale * (float)(name##_code(b, i) - (centre)) + offset;                      \
            }                                                                                             \
    }
BLOCK_FORMATS(BLOCK_DECODER)

#define FLOAT_ENTRY(name, NAME, id, bytes) {#NAME, id, 1, bytes, 0, decode_##name},
#define BLOCK_ENTRY(name, NAME, id, block, bytes, header, ...) \
    {#NAME, id, block, bytes, header, decode_##name},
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
        [9] = "Q8_1", [15] = "Q8_K",  [24] = "I8",    [25] = "I16",  [26] = "I32", [27] = "I64",
        [28] = "F64", [34] = "TQ1_0", [35] = "TQ2_0", [41] = "Q1_0", [42] = "Q2_0"};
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
