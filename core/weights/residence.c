#include "weights/residence.h"

#include "base/log.h"

#include <stdlib.h>
#include <sys/mman.h>

/* A multiple of every page size. */
#define PIECE_BYTES (2 * MIB)

/* Each piece leaves the mapping as soon as it is copied, so the weights are never resident twice. */
static bool copy_shards(residence *r, const gguf *file, sluice_error *err) {
    uint64_t total = 0, done = 0;
    for (size_t i = 0; i < file->shard_count; i++)
        total += roundup(file->shards[i].size, PIECE_BYTES);
    if (!region_new(&r->copy, total, true, "a copy of the weights", err))
        return false;
    for (size_t i = 0; i < file->shard_count; i++) {
        const mapping *shard = &file->shards[i];
        r->shards[i] = r->copy.data + done;
        for (size_t at = 0; at < shard->size; at += PIECE_BYTES) {
            size_t size = MIN(PIECE_BYTES, shard->size - at);
            memcpy(r->copy.data + done, shard->data + at, size);
            madvise((void *)(shard->data + at), size, MADV_DONTNEED);
            done += PIECE_BYTES;
            log_progress("reading the weights", "B", done, total);
        }
    }
    return true;
}

bool residence_init(residence *r, const gguf *file, bool copy, bool lock, sluice_error *err) {
    *r = (residence){.shards = allocate(file->shard_count, sizeof *r->shards, err)};
    if (!r->shards)
        return false;
    for (size_t i = 0; i < file->shard_count; i++) {
        r->shards[i] = file->shards[i].data;
        /* Where the file system can, it then reads and maps in huge pages: fewer faults and TLB misses. */
        madvise((void *)r->shards[i], file->shards[i].size, MADV_HUGEPAGE);
    }
    if (copy && !copy_shards(r, file, err))
        return false;
    for (size_t i = 0; lock && i < file->shard_count; i++)
        if (mlock(r->shards[i], file->shards[i].size))
            return FAIL_ERRNO(err, "cannot lock the weights in memory (raise 'ulimit -l', or drop --mlock)");
    return true;
}

void residence_free(residence *r) {
    free(r->shards);
    region_free(&r->copy);
}
