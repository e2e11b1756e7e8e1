/* A file for each key: a hash of the key and the bytes, then the bytes. */
#include "base/memo.h"

#include "base/file.h"
#include "base/log.h"
#include "base/output.h"
#include "base/paths.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#define MOST_BYTES (256 * MIB)

static uint64_t key_hash(const char *key) {
    return XXH3_64bits(key, strlen(key));
}

static const char *path_for(arena *memory, const char *key, sluice_error *err) {
    const char *name = arena_printf(memory, err, "memo/%016" PRIx64, key_hash(key));
    return name ? paths_cache(memory, name, err) : NULL;
}

size_t memo_recall(const char *key, void *data, size_t capacity) {
    sluice_error ignored;
    arena memory = {0};
    buffer file = {0};
    uint64_t hash;
    size_t size = 0;
    const char *path = path_for(&memory, key, &ignored);
    if (path && file_read(path, MOST_BYTES, &file, &ignored) && file.size > sizeof hash) {
        size = file.size - sizeof hash;
        hash = XXH3_64bits_withSeed(file.data + sizeof hash, size, key_hash(key));
        size = memcmp(file.data, &hash, sizeof hash) ? 0 : size;
    }
    if (size && size <= capacity)
        memcpy(data, file.data + sizeof hash, size);
    buffer_free(&file);
    arena_free(&memory);
    return size;
}

void memo_remember(const char *key, const void *data, size_t size) {
    sluice_error err;
    arena memory = {0};
    uint64_t hash = XXH3_64bits_withSeed(data, size, key_hash(key));
    const char *path = path_for(&memory, key, &err);
    output *out = path && paths_make_parents(path, &err) ? output_open(path, sizeof hash + size, &err) : NULL;
    if (!out || !output_write(out, &hash, sizeof hash, &err) || !output_write(out, data, size, &err) ||
        !output_commit(out, &err))
        log_line(SLUICE_LOG_DEBUG, "a measurement is not cached: %s", err.message);
    output_close(out);
    arena_free(&memory);
}
