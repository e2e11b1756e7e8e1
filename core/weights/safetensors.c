/* A safetensors file is the length of a JSON header, that header, then the tensors end to end. The data is
 * read rather than mapped: memory stays bounded, and a failing disk gives an error instead of a signal. */
#include "weights/safetensors.h"

#include "base/json.h"
#include "weights/json_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define DAMAGED "the header is damaged: "
#define AGAIN "; download it again"

enum { MAX_HEADER_BYTES = 32 << 20 };

static bool read_exactly(int fd, uint64_t offset, void *out, size_t size, sluice_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (!count)
            return FAIL(err, "the file is cut off" AGAIN);
        if (count < 0 && errno != EINTR)
            return FAIL_ERRNO(err, "cannot read it");
        done += (size_t)MAX(count, 0);
    }
    return true;
}

bool safetensor_read(const safetensor *tensor, uint64_t at, void *out, size_t size, sluice_error *err) {
    return read_exactly(tensor->fd, tensor->offset + at, out, size, err) ||
           FAIL_WITHIN(err, "%s", tensor->path);
}

static bool read_header_size(int fd, uint64_t *size, sluice_error *err) {
    char start[sizeof *size + 1];
    if (!read_exactly(fd, 0, start, sizeof start, err))
        return false;
    if (!memcmp(start, "version h", sizeof start))
        return FAIL(err, "this is a Git LFS pointer, not the weights; run 'git lfs pull'");
    if (start[sizeof *size] != '{')
        return FAIL(err, "not a safetensors file" AGAIN);
    memcpy(size, start, sizeof *size);
    return *size <= MAX_HEADER_BYTES ||
           FAIL(err, "the header claims %" PRIu64 " bytes; the limit is %d", *size, MAX_HEADER_BYTES);
}

static json_t *read_header(int fd, uint64_t size, sluice_error *err) {
    char *text = allocate(size, 1, err);
    json_t *header = NULL;
    json_error_t why;
    if (text && read_exactly(fd, sizeof size, text, size, err)) {
        header = sluice_json_load(text, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &why);
        if (json_lacked_memory(header, &why))
            FAIL_MEMORY(err);
        else if (!header)
            FAIL(err, DAMAGED "%s" AGAIN, why.text);
    }
    free(text);
    return header;
}

static void decode_fp8(const uint8_t *row, float *out, size_t count) {
    for (size_t i = 0; i < count; i++) {
        int32_t size = row[i] & 127;
        uint32_t normal = size == 127 ? float_to_bits(NAN) : ((uint32_t)size << 20) + (120u << 23);
        uint32_t subnormal = float_to_bits((float)size * 0x1p-9f), is_small = -(uint32_t)(size < 8);
        out[i] =
            float_from_bits((subnormal & is_small) | (normal & ~is_small) | (uint32_t)(row[i] & 128) << 24);
    }
}

const format_info safetensor_fp8 = {
    .name = "F8_E4M3", .id = FORMAT_ID_LIMIT, .block = 1, .bytes = 1, .decode = decode_fp8};
const format_info safetensor_u8 = {.name = "U8", .id = FORMAT_ID_LIMIT, .block = 1, .bytes = 1};

/* A type that no weight can have is no fault yet: it may be in a part that is left out, such as a vision
 * tower. */
static const format_info *format_named(arena *memory, const char *type, sluice_error *err) {
    const format_info *known[] = {format_find(FORMAT_F32), format_find(FORMAT_F16), format_find(FORMAT_BF16),
                                  &safetensor_fp8, &safetensor_u8};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (!strcmp(type, known[i]->name))
            return known[i];
    const char *name = arena_text(memory, type, strlen(type), err);
    format_info *other = name ? arena_alloc(memory, 1, sizeof *other, err) : NULL;
    if (other)
        *other = (format_info){.name = name, .id = FORMAT_ID_LIMIT};
    return other;
}

static bool parse_shape(safetensor *tensor, const json_t *shape, sluice_error *err) {
    size_t dimensions = json_array_size(shape);
    if (dimensions > COUNT_OF(tensor->shape))
        return FAIL(err, "tensor %s has %zu dimensions, which no supported model's has", tensor->name,
                    dimensions);
    tensor->dimensions = (uint32_t)dimensions;
    tensor->bytes = tensor->format->bytes;
    for (size_t i = 0; i < COUNT_OF(tensor->shape); i++) {
        const json_t *given = i < dimensions ? json_array_get(shape, dimensions - 1 - i) : NULL;
        json_int_t size = !given ? 1 : json_is_integer(given) ? json_integer_value(given) : -1;
        if (size < 0 || size > INT32_MAX || __builtin_mul_overflow(tensor->bytes, size, &tensor->bytes))
            return FAIL(err, "tensor %s has an impossible shape", tensor->name);
        tensor->shape[i] = (uint32_t)size;
    }
    return true;
}

/* Leaves the offset counted from the end of the header. */
static bool parse_tensor(arena *memory, safetensor *tensor, json_t *entry, sluice_error *err) {
    const char *type;
    json_t *shape;
    json_int_t begin, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets", &begin,
                    &end) ||
        !json_is_array(shape))
        return FAIL(err, DAMAGED "tensor %s lacks a type, shape or offsets" AGAIN, tensor->name);
    tensor->format = format_named(memory, type, err);
    if (!tensor->format || !parse_shape(tensor, shape, err))
        return false;
    if (begin < 0 || end < begin || (tensor->format->bytes && (uint64_t)(end - begin) != tensor->bytes))
        return FAIL(err, DAMAGED "the offsets of tensor %s do not match its shape" AGAIN, tensor->name);
    tensor->offset = (uint64_t)begin;
    tensor->bytes = (uint64_t)(end - begin);
    return true;
}

static bool add_tensors(safetensors *set, json_t *header, const char *path, int fd, sluice_error *err) {
    const char *name;
    json_t *entry;
    json_object_del(header, "__metadata__");
    json_object_foreach(header, name, entry) {
        safetensor tensor = {
            .name = arena_text(&set->memory, name, strlen(name), err), .path = path, .fd = fd};
        if (!tensor.name || !parse_tensor(&set->memory, &tensor, entry, err) ||
            !buffer_append(&set->table, &tensor, sizeof tensor, err))
            return false;
        set->count++;
    }
    return json_object_size(header) || FAIL(err, "the file holds no tensors");
}

/* An empty tensor comes before the one that starts at the same place. */
static int by_offset(const void *a, const void *b) {
    const safetensor *left = a, *right = b;
    if (left->offset == right->offset)
        return (left->bytes > right->bytes) - (left->bytes < right->bytes);
    return left->offset > right->offset ? 1 : -1;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const safetensor *)a)->name, ((const safetensor *)b)->name);
}

/* Makes offsets count from the start of the file, and checks that the tensors fill it. */
static bool locate_tensors(safetensor *tensors, size_t count, uint64_t start, int fd, sluice_error *err) {
    qsort(tensors, count, sizeof *tensors, by_offset);
    uint64_t end = start;
    for (safetensor *tensor = tensors; tensor < tensors + count; tensor++) {
        tensor->offset += start;
        if (tensor->offset != end)
            return FAIL(err, DAMAGED "tensor %s overlaps another or follows a gap" AGAIN, tensor->name);
        end += tensor->bytes;
    }
    struct stat status;
    if (fstat(fd, &status))
        return FAIL_ERRNO(err, "cannot read it");
    uint64_t size = (uint64_t)status.st_size;
    return size == end || FAIL(err, "the file is %s: it has %" PRIu64 " bytes and should have %" PRIu64 AGAIN,
                               size < end ? "cut off" : "too long", size, end);
}

static bool read_shard(safetensors *set, const char *path, int fd, sluice_error *err) {
    uint64_t size;
    size_t first = set->count;
    json_t *header = read_header_size(fd, &size, err) ? read_header(fd, size, err) : NULL;
    bool ok = header && add_tensors(set, header, path, fd, err);
    json_decref(header);
    return ok && locate_tensors((safetensor *)set->table.data + first, set->count - first, sizeof size + size,
                                fd, err);
}

static bool add_shard(safetensors *set, const char *path, sluice_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT ? FAIL(err, "shard %s is missing; download it too", path)
                               : FAIL_ERRNO(err, "cannot open %s", path);
    if (!buffer_append(&set->descriptors, &fd, sizeof fd, err)) {
        close(fd);
        return false;
    }
    return read_shard(set, path, fd, err) || FAIL_WITHIN(err, "%s", path);
}

/* `seen` gathers the names of the shards. */
static bool add_listed_shards(safetensors *set, const char *folder, json_t *weight_map, json_t *seen,
                              sluice_error *err) {
    const char *tensor;
    json_t *value;
    json_object_foreach(weight_map, tensor, value) {
        const char *name = json_string_value(value);
        if (!name || strchr(name, '/'))
            return FAIL(err, "the index of %s puts tensor %s in no file of that folder", folder, tensor);
        if (json_object_get(seen, name))
            continue;
        if (json_object_set(seen, name, value))
            return FAIL_MEMORY(err);
        const char *path = arena_printf(&set->memory, err, "%s/%s", folder, name);
        if (!path || !add_shard(set, path, err))
            return false;
    }
    return set->count || FAIL(err, "the index of %s lists no tensors" AGAIN, folder);
}

static bool add_files(safetensors *set, const char *folder, sluice_error *err) {
    const char *single = arena_printf(&set->memory, err, "%s/model.safetensors", folder);
    const char *listing = single ? arena_printf(&set->memory, err, "%s.index.json", single) : NULL;
    if (!listing)
        return false;
    if (!access(single, F_OK))
        return add_shard(set, single, err);
    if (access(listing, F_OK))
        return FAIL(err,
                    "%s has neither model.safetensors nor model.safetensors.index.json; download them, or "
                    "save the model with transformers' save_pretrained",
                    folder);
    json_t *index = json_file_read(listing, err), *seen = json_object();
    bool ok = index && (seen || FAIL_MEMORY(err)) &&
              add_listed_shards(set, folder, json_object_get(index, "weight_map"), seen, err);
    json_decref(index);
    json_decref(seen);
    return ok;
}

static bool sort_by_name(safetensors *set, sluice_error *err) {
    safetensor *tensors = (safetensor *)set->table.data;
    qsort(tensors, set->count, sizeof *tensors, by_name);
    for (size_t i = 1; i < set->count; i++)
        if (!by_name(&tensors[i - 1], &tensors[i]))
            return FAIL(err, "tensor %s is in both %s and %s", tensors[i].name, tensors[i - 1].path,
                        tensors[i].path);
    set->tensors = tensors;
    return true;
}

safetensors *safetensors_open(const char *folder, sluice_error *err) {
    safetensors *set = allocate(1, sizeof *set, err);
    if (set && add_files(set, folder, err) && sort_by_name(set, err))
        return set;
    safetensors_close(set);
    return NULL;
}

void safetensors_close(safetensors *set) {
    if (!set)
        return;
    for (size_t i = 0; i < set->descriptors.size / sizeof(int); i++)
        close(((const int *)set->descriptors.data)[i]);
    buffer_free(&set->descriptors);
    buffer_free(&set->table);
    arena_free(&set->memory);
    free(set);
}

const safetensor *safetensors_find(const safetensors *set, const char *name) {
    return bsearch(&(safetensor){.name = name}, set->tensors, set->count, sizeof *set->tensors, by_name);
}
