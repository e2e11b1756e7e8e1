#include "weights/preload.h"

#include "base/log.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A reader waits for each page that it maps, so it takes several to keep a disk busy. */
enum { READERS = 4 };
#define PIECE_BYTES (8 * HUGE_PAGE)

typedef struct {
    const mapping *shard;
    const uint8_t *home; /* of the shard */
    uint64_t offset, bytes;
} piece;

struct preload {
    buffer pieces; /* in the order of the files */
    atomic_size_t next;
    _Atomic uint64_t bytes_read;
    uint64_t bytes;
    pthread_t readers[READERS];
    size_t reader_count;
};

static size_t piece_count(const preload *p) {
    return p->pieces.size / sizeof(piece);
}

/* Unlike advice to read ahead, populating reads in huge pages, and leaves no faults for the passes. If it
 * fails, as it does before Linux 5.14, they fetch the pages themselves. */
static bool read_next(preload *p) {
    size_t index = atomic_fetch_add(&p->next, 1);
    if (index >= piece_count(p))
        return false;
    piece next = ((const piece *)p->pieces.data)[index];
    const uint8_t *mapped = next.shard->data + next.offset;
    madvise((void *)mapped, next.bytes, MADV_POPULATE_READ);
    if (next.home != next.shard->data) { /* it leaves the mapping, so that it is never resident twice */
        memcpy((void *)(next.home + next.offset), mapped, next.bytes);
        file_drop(next.shard, next.offset, next.bytes, false);
    }
    atomic_fetch_add(&p->bytes_read, next.bytes);
    return true;
}

static void *read_pieces(void *argument) {
    while (read_next(argument))
        continue;
    return NULL;
}

static bool add_pieces(preload *p, piece whole, const bool *wanted, sluice_error *err) {
    for (uint64_t begin = 0, end; begin < whole.bytes; begin = MAX(end, begin + HUGE_PAGE)) {
        for (end = begin; end < whole.bytes && end - begin < PIECE_BYTES && wanted[end / HUGE_PAGE];)
            end = MIN(end + HUGE_PAGE, whole.bytes);
        piece part = {whole.shard, whole.home, begin, end - begin};
        p->bytes += part.bytes;
        if (part.bytes && !buffer_append(&p->pieces, &part, sizeof part, err))
            return false;
    }
    return true;
}

static bool add_shard(preload *p, const gguf *file, size_t shard, const uint8_t *home, const bool *needed,
                      sluice_error *err) {
    bool *wanted = allocate(file->shards[shard].size / HUGE_PAGE + 1, sizeof *wanted, err);
    if (!wanted)
        return false;
    for (const gguf_tensor *t = file->tensors; t < file->tensors + file->tensor_count; t++)
        if (needed[t - file->tensors] && t->shard == shard)
            for (uint64_t page = t->offset / HUGE_PAGE; page * HUGE_PAGE < t->offset + t->bytes; page++)
                wanted[page] = true;
    bool ok = add_pieces(p, (piece){&file->shards[shard], home, 0, file->shards[shard].size}, wanted, err);
    free(wanted);
    return ok;
}

preload *preload_start(const gguf *file, const bool *needed, const uint8_t *const *shards,
                       sluice_error *err) {
    preload *p = allocate(1, sizeof *p, err);
    bool ok = p;
    for (size_t shard = 0; ok && shard < file->shard_count; shard++)
        ok = add_shard(p, file, shard, shards[shard], needed, err);
    while (ok && p->reader_count < MIN(READERS, piece_count(p))) {
        int failure = pthread_create(&p->readers[p->reader_count], NULL, read_pieces, p);
        p->reader_count += !failure;
        ok = !failure || FAIL(err, "cannot start a thread to read the weights: %s", strerror(failure));
    }
    if (ok)
        return p;
    preload_free(p);
    return NULL;
}

static void join_readers(preload *p) {
    while (p->reader_count)
        pthread_join(p->readers[--p->reader_count], NULL);
}

void preload_wait(preload *p) {
    static const char job[] = "reading the weights";
    if (!p || !p->reader_count)
        return;
    for (uint64_t done; read_next(p) && (done = atomic_load(&p->bytes_read)) < p->bytes;)
        log_progress(job, "B", done, p->bytes);
    join_readers(p);
    log_progress(job, "B", p->bytes, p->bytes);
}

void preload_free(preload *p) {
    if (!p)
        return;
    atomic_store(&p->next, piece_count(p));
    join_readers(p);
    buffer_free(&p->pieces);
    free(p);
}
