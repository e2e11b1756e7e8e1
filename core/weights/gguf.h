/* GGUF files, mapped and checked: metadata and a table of tensors. A split file reads as one. */
#ifndef SLUICE_WEIGHTS_GGUF_H
#define SLUICE_WEIGHTS_GGUF_H

#include "base/file.h"
#include "formats/format.h"

/* True in a file whose tensors have shapes and types, but no weights. */
#define KEY_HEADERS_ONLY "sluice.headers_only"

enum { GGUF_QUANTIZATION_VERSION = 2 }; /* of the block formats */

typedef enum {
    GGUF_U8,
    GGUF_I8,
    GGUF_U16,
    GGUF_I16,
    GGUF_U32,
    GGUF_I32,
    GGUF_F32,
    GGUF_BOOL,
    GGUF_STRING,
    GGUF_ARRAY,
    GGUF_U64,
    GGUF_I64,
    GGUF_F64,
    GGUF_TYPES
} gguf_type;

/* Bytes inside the mapping, with no NUL after them. */
typedef struct {
    const char *data;
    size_t length;
} gguf_string;

typedef struct {
    const char *key;
    gguf_type type; /* of the elements, for an array */
    bool is_array;
    uint64_t count;      /* 1 unless an array */
    const uint8_t *data; /* the first element, unaligned; all of them lie within the file */
} gguf_value;

typedef struct {
    const char *name;
    const format_info *format;
    uint32_t shape[3]; /* contiguous dimension first; unused ones are 1 */
    uint64_t bytes;
    uint32_t shard;
    uint64_t offset; /* from the start of its shard */
} gguf_tensor;

typedef struct {
    const char *path;         /* of the first shard */
    const gguf_value *values; /* sorted by key */
    size_t value_count;
    const gguf_tensor *tensors; /* sorted by name */
    size_t tensor_count;
    const mapping *shards;
    size_t shard_count;
} gguf;

typedef enum {
    GGUF_METADATA, /* the first shard's keys only: no tensors, so any tensor type will do */
    GGUF_WHOLE
} gguf_extent;

/* `path` may name any shard. Errors name the file. */
gguf *gguf_open(const char *path, gguf_extent extent, sluice_error *err);
void gguf_close(gguf *file);

/* NULL if absent. */
const gguf_value *gguf_find(const gguf *file, const char *key);
const gguf_tensor *gguf_find_tensor(const gguf *file, const char *name);

/* These leave *out as it is when the key is absent. They fail, naming the key but not the file, when it is
 * of the wrong kind or out of range. */
bool gguf_get_int(const gguf *file, const char *key, int64_t min, int64_t max, int64_t *out,
                  sluice_error *err);
bool gguf_get_float(const gguf *file, const char *key, double min, double max, double *out,
                    sluice_error *err);
bool gguf_get_bool(const gguf *file, const char *key, bool *out, sluice_error *err);
bool gguf_get_string(const gguf *file, const char *key, gguf_string *out, sluice_error *err);

/* 0 for strings and arrays. */
size_t gguf_type_bytes(gguf_type type);
/* Element `index` of a value whose type is a number or GGUF_BOOL. */
double gguf_number_at(const gguf_value *value, uint64_t index);
/* Reads the string at *cursor, which starts as a GGUF_STRING value's `data`, and steps past it. */
gguf_string gguf_next_string(const uint8_t **cursor);
bool gguf_string_is(gguf_string string, const char *text);

#endif
