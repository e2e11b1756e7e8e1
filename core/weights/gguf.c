/* Opening a GGUF model: finding its shards and joining their tensor tables. */
#include "weights/gguf_shard.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_SHARDS = 65535 };

typedef struct {
    gguf file; /* first, so that gguf_close can find the rest */
    arena memory;
    buffer tensors, shards;
} gguf_owner;

typedef struct {
    int64_t number; /* from 0 */
    int64_t count;  /* 0 or 1 for a file that is not split */
    int64_t tensors;
} split_keys;

static bool add_shard(gguf_owner *owner, const char *path, bool with_tensors, gguf *keys, split_keys *split,
                      sluice_error *err) {
    mapping *bytes = buffer_extend(&owner->shards, sizeof *bytes, err);
    if (!bytes)
        return false;
    owner->file.shards = (const mapping *)owner->shards.data;
    uint32_t shard = (uint32_t)owner->file.shard_count++;
    if (!file_map(path, bytes, err))
        return false;
    *split = (split_keys){.tensors = -1};
    if (gguf_parse_shard(bytes, shard, &owner->memory, keys, with_tensors ? &owner->tensors : NULL, err) &&
        gguf_get_int(keys, "split.no", 0, MAX_SHARDS, &split->number, err) &&
        gguf_get_int(keys, "split.count", 0, MAX_SHARDS, &split->count, err) &&
        gguf_get_int(keys, "split.tensors.count", 0, INT32_MAX, &split->tensors, err))
        return true;
    return FAIL_WITHIN(err, "%s", path);
}

/* The path of shard `number`, given that of the shard that `own` describes. */
static const char *sibling_path(gguf_owner *owner, const char *path, split_keys own, int64_t number,
                                sluice_error *err) {
    char suffix[64];
    snprintf(suffix, sizeof suffix, "-%05" PRId64 "-of-%05" PRId64 ".gguf", own.number + 1, own.count);
    int stem = (int)strlen(path) - (int)strlen(suffix);
    if (stem < 0 || strcmp(path + stem, suffix) != 0) {
        FAIL(err, "%s is one shard of a split model, so its name must end in %s", path, suffix);
        return NULL;
    }
    const char *sibling = arena_printf(&owner->memory, err, "%.*s-%05" PRId64 "-of-%05" PRId64 ".gguf", stem,
                                       path, number + 1, own.count);
    if (sibling && access(sibling, F_OK)) {
        FAIL(err, "shard %s is missing; put all %" PRId64 " shards in one folder", sibling, own.count);
        return NULL;
    }
    return sibling;
}

static void unmap_shards(gguf_owner *owner) {
    while (owner->file.shard_count)
        file_unmap((mapping *)owner->shards.data + --owner->file.shard_count);
    owner->shards.size = owner->tensors.size = 0;
}

static bool add_all_shards(gguf_owner *owner, const char *path, split_keys own, bool whole,
                           sluice_error *err) {
    unmap_shards(owner);
    for (int64_t number = 0; number < (whole ? own.count : 1); number++) {
        const char *sibling = sibling_path(owner, path, own, number, err);
        gguf later = {0};
        split_keys split;
        if (!sibling || !add_shard(owner, sibling, whole, number ? &later : &owner->file, &split, err))
            return false;
        if (split.number != number || split.count != own.count || split.tensors != own.tensors)
            return FAIL(err, "%s is not shard %" PRId64 " of the same model as %s", sibling, number + 1,
                        path);
        if (!number)
            owner->file.path = sibling;
    }
    size_t found = owner->tensors.size / sizeof(gguf_tensor);
    if (whole && own.tensors >= 0 && (size_t)own.tensors != found)
        return FAIL(err, "%s: the shards hold %zu tensors instead of %" PRId64, path, found, own.tensors);
    return true;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const gguf_tensor *)a)->name, ((const gguf_tensor *)b)->name);
}

static bool index_tensors(gguf_owner *owner, sluice_error *err) {
    gguf_tensor *tensors = (gguf_tensor *)owner->tensors.data;
    size_t count = owner->tensors.size / sizeof *tensors;
    if (count)
        qsort(tensors, count, sizeof *tensors, by_name);
    for (size_t i = 1; i < count; i++)
        if (!by_name(&tensors[i - 1], &tensors[i]))
            return FAIL(err, "%s: tensor %s appears twice", owner->file.path, tensors[i].name);
    owner->file.tensors = tensors;
    owner->file.tensor_count = count;
    return true;
}

gguf *gguf_open(const char *path, gguf_extent extent, sluice_error *err) {
    gguf_owner *owner = allocate(1, sizeof *owner, err);
    if (!owner)
        return NULL;
    bool whole = extent == GGUF_WHOLE;
    split_keys split;
    owner->file.path = arena_text(&owner->memory, path, strlen(path), err);
    if (owner->file.path && add_shard(owner, path, whole, &owner->file, &split, err) &&
        (split.count <= 1 || add_all_shards(owner, path, split, whole, err)) && index_tensors(owner, err))
        return &owner->file;
    gguf_close(&owner->file);
    return NULL;
}

void gguf_close(gguf *file) {
    gguf_owner *owner = (gguf_owner *)file;
    if (!owner)
        return;
    unmap_shards(owner);
    buffer_free(&owner->shards);
    buffer_free(&owner->tensors);
    arena_free(&owner->memory);
    free(owner);
}

const gguf_tensor *gguf_find_tensor(const gguf *file, const char *name) {
    const gguf_tensor wanted = {.name = name};
    return file->tensor_count ? bsearch(&wanted, file->tensors, file->tensor_count, sizeof wanted, by_name)
                              : NULL;
}
