#include "weights/residence.h"

#include <stdlib.h>
#include <sys/mman.h>

static bool make_room_for_copy(residence *r, const gguf *file, sluice_error *err) {
    uint64_t room = 0;
    for (size_t i = 0; i < file->shard_count; i++)
        room += roundup(file->shards[i].size, HUGE_PAGE);
    if (!region_new(&r->copy, room, true, "a copy of the weights", err))
        return false;
    for (size_t i = 0, at = 0; i < file->shard_count; at += roundup(file->shards[i].size, HUGE_PAGE), i++)
        r->shards[i] = r->copy.data + at;
    return true;
}

bool residence_init(residence *r, const gguf *file, const bool *needed, residence_terms terms,
                    sluice_error *err) {
    *r = (residence){.shards = allocate(file->shard_count, sizeof *r->shards, err)};
    if (!r->shards)
        return false;
    for (size_t i = 0; i < file->shard_count; i++) {
        r->shards[i] = file->shards[i].data;
        /* Where the file system can, it then reads and maps in huge pages: fewer faults and TLB misses. */
        madvise((void *)r->shards[i], file->shards[i].size, MADV_HUGEPAGE);
    }
    if (terms.copy && !make_room_for_copy(r, file, err))
        return false;
    if ((terms.fits || terms.copy) && !(r->reading = preload_start(file, needed, r->shards, err)))
        return false;
    if (terms.copy)
        preload_wait(r->reading);
    for (const gguf_tensor *t = file->tensors; terms.lock && t < file->tensors + file->tensor_count; t++)
        if (needed[t - file->tensors] && mlock(r->shards[t->shard] + t->offset, t->bytes))
            return FAIL_ERRNO(err, "cannot lock the weights in memory (raise 'ulimit -l', or drop --mlock)");
    return true;
}

void residence_free(residence *r) {
    preload_free(r->reading);
    free(r->shards);
    region_free(&r->copy);
}
