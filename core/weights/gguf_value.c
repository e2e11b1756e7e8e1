/* Looking up a GGUF file's keys, by type and range. */
#include "weights/gguf.h"

#include <stdlib.h>

/* clang-format off */
#define NUMBER_TYPES(X)                                                                        \
    X(GGUF_U8, uint8_t) X(GGUF_U16, uint16_t) X(GGUF_U32, uint32_t) X(GGUF_U64, uint64_t)      \
    X(GGUF_I8, int8_t)  X(GGUF_I16, int16_t)  X(GGUF_I32, int32_t)  X(GGUF_I64, int64_t)       \
    X(GGUF_F32, float)  X(GGUF_F64, double)   X(GGUF_BOOL, uint8_t)
/* clang-format on */

size_t gguf_type_bytes(gguf_type type) {
#define SIZE(id, c_type) [id] = sizeof(c_type),
    static const uint8_t sizes[GGUF_TYPES] = {NUMBER_TYPES(SIZE)};
    return sizes[type];
}

double gguf_number_at(const gguf_value *value, uint64_t index) {
#define READ(id, c_type)                                                     \
    if (value->type == (id)) {                                               \
        c_type number;                                                       \
        memcpy(&number, value->data + index * sizeof number, sizeof number); \
        return (double)number;                                               \
    }
    NUMBER_TYPES(READ)
    return 0;
}

gguf_string gguf_next_string(const uint8_t **cursor) {
    uint64_t length;
    memcpy(&length, *cursor, sizeof length);
    *cursor += sizeof length + length;
    return (gguf_string){(const char *)*cursor - length, length};
}

bool gguf_string_is(gguf_string string, const char *text) {
    return string.length == strlen(text) && (!string.length || !memcmp(string.data, text, string.length));
}

static int key_order(const void *key, const void *value) {
    return strcmp(key, ((const gguf_value *)value)->key);
}

const gguf_value *gguf_find(const gguf *file, const char *key) {
    return bsearch(key, file->values, file->value_count, sizeof *file->values, key_order);
}

bool gguf_get_float(const gguf *file, const char *key, double min, double max, double *out,
                    sluice_error *err) {
    const gguf_value *value = gguf_find(file, key);
    if (!value)
        return true;
    if (value->is_array || value->type == GGUF_STRING)
        return FAIL(err, "key %s must be one number", key);
    double number = gguf_number_at(value, 0);
    if (!(number >= min && number <= max))
        return FAIL(err, "key %s is %.12g, outside the range %.12g to %.12g", key, number, min, max);
    *out = number;
    return true;
}

bool gguf_get_int(const gguf *file, const char *key, int64_t min, int64_t max, int64_t *out,
                  sluice_error *err) {
    const double exact = 0x1p53; /* up to here, a double holds every integer */
    double number = 0;
    if (!gguf_find(file, key))
        return true;
    if (!gguf_get_float(file, key, MAX((double)min, -exact), MIN((double)max, exact), &number, err))
        return false;
    if (number != (double)(int64_t)number)
        return FAIL(err, "key %s must be a whole number", key);
    *out = (int64_t)number;
    return true;
}

bool gguf_get_bool(const gguf *file, const char *key, bool *out, sluice_error *err) {
    int64_t number = *out;
    if (!gguf_get_int(file, key, 0, 1, &number, err))
        return false;
    *out = number;
    return true;
}

bool gguf_get_string(const gguf *file, const char *key, gguf_string *out, sluice_error *err) {
    const gguf_value *value = gguf_find(file, key);
    if (!value)
        return true;
    if (value->is_array || value->type != GGUF_STRING)
        return FAIL(err, "key %s must be one string", key);
    const uint8_t *cursor = value->data;
    *out = gguf_next_string(&cursor);
    return true;
}
