#include "weights/residence.h"

#include "base/log.h"

#include <stdlib.h>
#include <sys/mman.h>

/* A multiple of every page size. */
#define PIECE_BYTES (2 * MIB)

/* Each piece leaves the mapping as soon as it is copied, so the weights are never resident twice. */
static void copy_tensor(const mapping *shard, const gguf_tensor *t, uint8_t *copy) {
    for (uint64_t at = t->offset, end = at + t->bytes; at < end;) {
        uint64_t piece = at / PIECE_BYTES * PIECE_BYTES, size = MIN(piece + PIECE_BYTES, end) - at;
        memcpy(copy + at, shard->data + at, size);
        file_drop(shard, piece, MIN(PIECE_BYTES, shard->size - piece), false);
        at += size;
    }
}

static bool copy_shards(residence *r, const gguf *file, const bool *needed, sluice_error *err) {
    uint64_t room = 0, total = 0, done = 0;
    for (size_t i = 0; i < file->shard_count; i++)
        room += roundup(file->shards[i].size, PIECE_BYTES);
    if (!region_new(&r->copy, room, true, "a copy of the weights", err))
        return false;
    for (size_t i = 0, at = 0; i < file->shard_count; at += roundup(file->shards[i].size, PIECE_BYTES), i++)
        r->shards[i] = r->copy.data + at;
    for (size_t i = 0; i < file->tensor_count; i++)
        total += needed[i] ? file->tensors[i].bytes : 0;
    for (const gguf_tensor *t = file->tensors; t < file->tensors + file->tensor_count; t++) {
        if (!needed[t - file->tensors])
            continue;
        copy_tensor(&file->shards[t->shard], t, (uint8_t *)r->shards[t->shard]);
        done += t->bytes;
        log_progress("reading the weights", "B", done, total);
    }
    return true;
}

bool residence_init(residence *r, const gguf *file, const bool *needed, bool copy, bool lock,
                    sluice_error *err) {
    *r = (residence){.shards = allocate(file->shard_count, sizeof *r->shards, err)};
    if (!r->shards)
        return false;
    for (size_t i = 0; i < file->shard_count; i++) {
        r->shards[i] = file->shards[i].data;
        /* Where the file system can, it then reads and maps in huge pages: fewer faults and TLB misses. */
        madvise((void *)r->shards[i], file->shards[i].size, MADV_HUGEPAGE);
    }
    if (copy && !copy_shards(r, file, needed, err))
        return false;
    for (const gguf_tensor *t = file->tensors; lock && t < file->tensors + file->tensor_count; t++)
        if (needed[t - file->tensors] && mlock(r->shards[t->shard] + t->offset, t->bytes))
            return FAIL_ERRNO(err, "cannot lock the weights in memory (raise 'ulimit -l', or drop --mlock)");
    return true;
}

void residence_free(residence *r) {
    free(r->shards);
    region_free(&r->copy);
}
