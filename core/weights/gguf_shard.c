#include "weights/gguf_shard.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_KEYS = 1 << 16, MAX_TENSORS = 1 << 20, MAX_NAME = 65535, MAX_DIMENSIONS = 4, MAX_NESTING = 8 };

typedef struct {
    const uint8_t *at, *end;
    arena *memory;
    sluice_error *err;
} reader;

static bool skip(reader *r, uint64_t count, uint64_t size) {
    if (count > (uint64_t)(r->end - r->at) / size)
        return FAIL(r->err,
                    "the file ends inside its header, so it is cut off or damaged; download it again");
    r->at += count * size;
    return true;
}

static bool take(reader *r, void *out, size_t size) {
    return skip(r, 1, size) && memcpy(out, r->at - size, size);
}

static bool skip_string(reader *r, uint64_t *length) {
    return take(r, length, sizeof *length) && skip(r, *length, 1);
}

static bool take_name(reader *r, const char **name) {
    uint64_t length;
    if (!skip_string(r, &length))
        return false;
    if (length > MAX_NAME || memchr(r->at - length, 0, length))
        return FAIL(r->err, "the header is damaged: a name has a NUL or more than %d bytes", MAX_NAME);
    *name = arena_text(r->memory, (const char *)r->at - length, length, r->err);
    return *name;
}

static bool skip_values(reader *r, uint32_t type, uint64_t count, int depth) {
    if (type >= GGUF_TYPES)
        return FAIL(r->err, "the header is damaged: unknown value type %" PRIu32, type);
    if (gguf_type_bytes(type))
        return skip(r, count, gguf_type_bytes(type));
    if (depth > MAX_NESTING)
        return FAIL(r->err, "arrays are nested more than %d deep", MAX_NESTING);
    for (uint64_t i = 0, length; i < count; i++) {
        uint32_t inner;
        bool ok = type == GGUF_STRING ? skip_string(r, &length)
                                      : take(r, &inner, sizeof inner) && take(r, &length, sizeof length) &&
                                            skip_values(r, inner, length, depth + 1);
        if (!ok)
            return false;
    }
    return true;
}

static bool take_value(reader *r, gguf_value *value) {
    uint32_t type;
    value->count = 1;
    if (!take_name(r, &value->key) || !take(r, &type, sizeof type))
        return false;
    value->is_array = type == GGUF_ARRAY;
    if (value->is_array && !(take(r, &type, sizeof type) && take(r, &value->count, sizeof value->count)))
        return false;
    value->type = (gguf_type)type;
    value->data = r->at;
    return skip_values(r, type, value->count, 0);
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const gguf_value *)a)->key, ((const gguf_value *)b)->key);
}

static bool take_values(reader *r, uint64_t count, gguf *file) {
    gguf_value *values = arena_alloc(r->memory, count, sizeof *values, r->err);
    if (!values)
        return false;
    for (uint64_t i = 0; i < count; i++)
        if (!take_value(r, &values[i]))
            return false;
    qsort(values, count, sizeof *values, by_key);
    for (uint64_t i = 1; i < count; i++)
        if (!by_key(&values[i - 1], &values[i]))
            return FAIL(r->err, "key %s appears twice", values[i].key);
    file->values = values;
    file->value_count = count;
    return true;
}

static bool take_shape(reader *r, gguf_tensor *tensor) {
    uint32_t dimensions;
    uint64_t shape[MAX_DIMENSIONS] = {1, 1, 1, 1};
    if (!take(r, &dimensions, sizeof dimensions))
        return false;
    if (dimensions > MAX_DIMENSIONS)
        return FAIL(r->err, "tensor %s has %" PRIu32 " dimensions", tensor->name, dimensions);
    for (uint32_t i = 0; i < dimensions; i++) {
        if (!take(r, &shape[i], sizeof shape[i]))
            return false;
        if (shape[i] < 1 || shape[i] > (i < COUNT_OF(tensor->shape) ? INT32_MAX : 1))
            return FAIL(r->err, "tensor %s has an unusable size of %" PRIu64 " in dimension %" PRIu32,
                        tensor->name, shape[i], i);
    }
    for (size_t i = 0; i < COUNT_OF(tensor->shape); i++)
        tensor->shape[i] = (uint32_t)shape[i];
    return true;
}

static bool take_tensor(reader *r, gguf_tensor *tensor) {
    uint32_t type;
    if (!take_name(r, &tensor->name) || !take_shape(r, tensor) || !take(r, &type, sizeof type) ||
        !take(r, &tensor->offset, sizeof tensor->offset))
        return false;
    tensor->format = format_find(type);
    if (!tensor->format)
        return FAIL(r->err,
                    "tensor %s has type %" PRIu32
                    " (%s), which sluice does not read; use another quantisation "
                    "of this model, such as Q4_K_M or Q8_0",
                    tensor->name, type, format_gguf_name(type) ? format_gguf_name(type) : "unknown");
    if (tensor->shape[0] % tensor->format->block)
        return FAIL(r->err, "tensor %s has rows of %" PRIu32 ", which are not whole %s blocks", tensor->name,
                    tensor->shape[0], tensor->format->name);
    if (__builtin_mul_overflow(format_row_bytes(tensor->format, tensor->shape[0]),
                               (uint64_t)tensor->shape[1] * tensor->shape[2], &tensor->bytes))
        return FAIL(r->err, "tensor %s is impossibly large", tensor->name);
    return true;
}

/* Makes offsets count from the start of the file, and checks that the data is all there. */
static bool locate_tensors(gguf_tensor *tensors, size_t count, uint64_t header_bytes, uint64_t file_bytes,
                           const gguf *file, sluice_error *err) {
    int64_t alignment = 32;
    if (!gguf_get_int(file, "general.alignment", 4, 1 << 30, &alignment, err))
        return false;
    if (alignment % 4)
        return FAIL(err, "the header is damaged: key general.alignment is %" PRId64 ", not a multiple of 8",
                    alignment);
    uint64_t start = roundup(header_bytes, (uint64_t)alignment), needed = 0;
    for (gguf_tensor *t = tensors; t < tensors + count; t++) {
        uint64_t end;
        if (t->offset % (uint64_t)alignment || __builtin_add_overflow(t->offset, start, &t->offset) ||
            __builtin_add_overflow(t->offset, t->bytes, &end))
            return FAIL(err, "the header is damaged: tensor %s has a misaligned or impossible offset",
                        t->name);
        needed = MAX(needed, end);
    }
    if (needed > file_bytes)
        return FAIL(err, "the file is cut off: it has %" PRIu64 " of %" PRIu64 " bytes; download it again",
                    file_bytes, needed);
    return true;
}

/* A new version may lay the blocks of a type out anew, under the same name. */
static bool check_block_layout(const gguf_tensor *tensors, size_t count, const gguf *file,
                               sluice_error *err) {
    int64_t version = GGUF_QUANTIZATION_VERSION;
    if (!gguf_get_int(file, "general.quantization_version", 0, UINT32_MAX, &version, err))
        return false;
    for (size_t i = 0; version > GGUF_QUANTIZATION_VERSION && i < count; i++)
        if (tensors[i].format->block > 1)
            return FAIL(err, "its quantisation has version %" PRId64 ", and sluice reads %d; update sluice",
                        version, GGUF_QUANTIZATION_VERSION);
    return true;
}

static bool check_version(uint32_t version, sluice_error *err) {
    if (version == __builtin_bswap32(3))
        return FAIL(err,
                    "this GGUF file is big-endian; download the little-endian one, which is the usual kind");
    return version == 2 || version == 3 ||
           FAIL(err, "GGUF version %" PRIu32 " is not supported, only little-endian versions 2 and 3",
                version);
}

static bool check_magic(const mapping *bytes, sluice_error *err) {
    static const char pointer[] = "version https://git-lfs";
    if (!bytes->size)
        return FAIL(err, "the file is empty; download it again");
    if (bytes->size >= strlen(pointer) && !memcmp(bytes->data, pointer, strlen(pointer)))
        return FAIL(err, "this is a Git LFS pointer, not the model; run 'git lfs pull'");
    if (memcmp(bytes->data, "GGUF", MIN(bytes->size, 4)) != 0)
        return FAIL(err, "not a GGUF file; give a .gguf file, a Hugging Face folder or hf:OWNER/REPO");
    return true;
}

bool gguf_parse_shard(const mapping *bytes, uint32_t shard, arena *memory, gguf *file, buffer *tensors,
                      sluice_error *err) {
    if (!check_magic(bytes, err))
        return false;
    reader r = {bytes->data, bytes->data + bytes->size, memory, err};
    struct {
        uint32_t magic, version;
        uint64_t tensors, keys;
    } header;
    if (!take(&r, &header, sizeof header) || !check_version(header.version, err))
        return false;
    if (header.keys > MAX_KEYS || header.tensors > MAX_TENSORS)
        return FAIL(err,
                    "the header claims %" PRIu64 " keys and %" PRIu64 " tensors; the limits are %d and %d",
                    header.keys, header.tensors, MAX_KEYS, MAX_TENSORS);
    if (!take_values(&r, header.keys, file))
        return false;
    if (!tensors)
        return true;
    gguf_tensor *table = buffer_extend(tensors, header.tensors * sizeof *table, err);
    if (!table)
        return false;
    for (uint64_t i = 0; i < header.tensors; i++) {
        table[i] = (gguf_tensor){.shard = shard};
        if (!take_tensor(&r, &table[i]))
            return false;
    }
    return check_block_layout(table, header.tensors, file, err) &&
           locate_tensors(table, header.tensors, (uint64_t)(r.at - bytes->data), bytes->size, file, err);
}
