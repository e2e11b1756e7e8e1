/* GGUF version 3. The keys and the tensor table gather in memory; the data streams to the file. */
#include "convert/gguf_writer.h"

#include "base/log.h"
#include "base/output.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { VERSION = 3, ALIGNMENT = 32 };

struct gguf_writer {
    buffer keys, table;
    buffer ends; /* uint64_t: where each tensor's data ends, from the start of the first */
    uint64_t key_count, tensor_count, data_bytes;
    bool broken;
    sluice_error failure;
    output *file;
    uint64_t current, written; /* the tensor being written, and the data so far */
};

gguf_writer *gguf_writer_new(sluice_error *err) {
    return allocate(1, sizeof(gguf_writer), err);
}

void gguf_writer_free(gguf_writer *writer) {
    if (!writer)
        return;
    output_close(writer->file);
    buffer_free(&writer->keys);
    buffer_free(&writer->table);
    buffer_free(&writer->ends);
    free(writer);
}

static void add(gguf_writer *writer, buffer *part, const void *bytes, size_t size) {
    writer->broken = writer->broken || !buffer_append(part, bytes, size, &writer->failure);
}

static void add_u32(gguf_writer *writer, buffer *part, uint32_t value) {
    add(writer, part, &value, sizeof value);
}

static void add_u64(gguf_writer *writer, buffer *part, uint64_t value) {
    add(writer, part, &value, sizeof value);
}

static void add_string(gguf_writer *writer, buffer *part, const char *text, size_t length) {
    add_u64(writer, part, length);
    add(writer, part, text, length);
}

static void add_key(gguf_writer *writer, const char *key, gguf_type type) {
    add_string(writer, &writer->keys, key, strlen(key));
    add_u32(writer, &writer->keys, type);
    writer->key_count++;
}

static void add_array_key(gguf_writer *writer, const char *key, gguf_type type, size_t count) {
    add_key(writer, key, GGUF_ARRAY);
    add_u32(writer, &writer->keys, type);
    add_u64(writer, &writer->keys, count);
}

void gguf_put_u32(gguf_writer *writer, const char *key, uint32_t value) {
    add_key(writer, key, GGUF_U32);
    add_u32(writer, &writer->keys, value);
}

void gguf_put_f32(gguf_writer *writer, const char *key, float value) {
    add_key(writer, key, GGUF_F32);
    add_u32(writer, &writer->keys, float_to_bits(value));
}

void gguf_put_bool(gguf_writer *writer, const char *key, bool value) {
    add_key(writer, key, GGUF_BOOL);
    add(writer, &writer->keys, &(uint8_t){value}, 1);
}

void gguf_put_string(gguf_writer *writer, const char *key, const char *value) {
    add_key(writer, key, GGUF_STRING);
    add_string(writer, &writer->keys, value, strlen(value));
}

void gguf_put_strings(gguf_writer *writer, const char *key, const gguf_string *values, size_t count) {
    add_array_key(writer, key, GGUF_STRING, count);
    for (size_t i = 0; i < count; i++)
        add_string(writer, &writer->keys, values[i].data, values[i].length);
}

void gguf_put_numbers(gguf_writer *writer, const char *key, gguf_type type, const void *values,
                      size_t count) {
    add_array_key(writer, key, type, count);
    add(writer, &writer->keys, values, count * gguf_type_bytes(type));
}

void gguf_put_tensor(gguf_writer *writer, const char *name, const format_info *format, const uint32_t *shape,
                     uint32_t dimensions) {
    uint64_t end = format_row_bytes(format, shape[0]);
    for (uint32_t i = 1; i < dimensions; i++)
        end *= shape[i];
    end += writer->data_bytes;
    add_string(writer, &writer->table, name, strlen(name));
    add_u32(writer, &writer->table, dimensions);
    for (uint32_t i = 0; i < dimensions; i++)
        add_u64(writer, &writer->table, shape[i]);
    add_u32(writer, &writer->table, format->id);
    add_u64(writer, &writer->table, writer->data_bytes);
    add_u64(writer, &writer->ends, end);
    writer->data_bytes = roundup(end, ALIGNMENT);
    writer->tensor_count++;
}

/* A slip in the arguments must not cost someone the weights being converted, or any other file. */
static bool check_replaceable(const char *path, sluice_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return true;
    char magic[4];
    ssize_t count = pread(fd, magic, sizeof magic, 0);
    close(fd);
    return count <= 0 || !memcmp(magic, "GGUF", (size_t)count) ||
           FAIL(err, "%s exists and is not a GGUF file; remove it or choose another name", path);
}

bool gguf_check_path(const char *path, sluice_error *err) {
    output *trial = check_replaceable(path, err) ? output_open(path, 0, err) : NULL;
    bool ok = trial;
    output_close(trial);
    return ok;
}

static bool pad(gguf_writer *writer, uint64_t position, sluice_error *err) {
    static const uint8_t zeros[ALIGNMENT];
    return output_write(writer->file, zeros, roundup(position, ALIGNMENT) - position, err);
}

static bool start_file(gguf_writer *writer, const char *path, uint64_t reserved_data, sluice_error *err) {
    if (writer->broken)
        return FAIL(err, "%s", writer->failure.message);
    const struct {
        char magic[4];
        uint32_t version;
        uint64_t tensors, keys;
    } start = {{'G', 'G', 'U', 'F'}, VERSION, writer->tensor_count, writer->key_count};
    uint64_t header_bytes = sizeof start + writer->keys.size + writer->table.size;
    if (!check_replaceable(path, err))
        return false;
    writer->file = output_open(path, roundup(header_bytes, ALIGNMENT) + reserved_data, err);
    return writer->file && output_write(writer->file, &start, sizeof start, err) &&
           output_write(writer->file, writer->keys.data, writer->keys.size, err) &&
           output_write(writer->file, writer->table.data, writer->table.size, err) &&
           pad(writer, header_bytes, err);
}

bool gguf_write_header(gguf_writer *writer, const char *path, sluice_error *err) {
    return start_file(writer, path, writer->data_bytes, err);
}

bool gguf_write_hollow(gguf_writer *writer, const char *path, sluice_error *err) {
    return start_file(writer, path, 0, err) && output_add_hole(writer->file, writer->data_bytes, err) &&
           output_commit(writer->file, err);
}

static void report(const gguf_writer *writer) {
    log_progress("writing GGUF", "B", writer->written, writer->data_bytes);
}

bool gguf_write_data(gguf_writer *writer, const void *bytes, size_t size, sluice_error *err) {
    const uint64_t *ends = (const uint64_t *)writer->ends.data;
    if (writer->current == writer->tensor_count || size > ends[writer->current] - writer->written)
        return FAIL(err, "data runs past the end of its tensor");
    report(writer);
    if (!output_write(writer->file, bytes, size, err))
        return false;
    writer->written += size;
    if (writer->written < ends[writer->current])
        return true;
    writer->written = roundup(writer->written, ALIGNMENT);
    return pad(writer, ends[writer->current++], err);
}

bool gguf_write_end(gguf_writer *writer, sluice_error *err) {
    if (!output_commit(writer->file, err))
        return false;
    report(writer);
    return true;
}
