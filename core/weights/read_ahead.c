#include "weights/read_ahead.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* The requests of two layers. A piece is a multiple of every page size, and as much as the kernel is sure to
 * read for one piece of advice. */
enum { MOST_REQUESTS = 12, PIECE_BYTES = 128 << 10 };

typedef struct {
    const char *next, *end;
} request;

struct read_ahead {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    request requests[MOST_REQUESTS];
    size_t count;
    bool ending;
};

static void drop_oldest(read_ahead *r) {
    memmove(r->requests, r->requests + 1, --r->count * sizeof *r->requests);
}

/* The advice starts the reading and returns, unless the disk's queue is full, so that queue stays full. */
static void *serve(void *argument) {
    read_ahead *r = argument;
    pthread_mutex_lock(&r->lock);
    while (!r->ending) {
        if (!r->count) {
            pthread_cond_wait(&r->changed, &r->lock);
            continue;
        }
        request piece = r->requests[0];
        r->requests[0].next += PIECE_BYTES;
        if (r->requests[0].next >= piece.end)
            drop_oldest(r);
        pthread_mutex_unlock(&r->lock);
        madvise((void *)piece.next, (size_t)MIN(PIECE_BYTES, piece.end - piece.next), MADV_WILLNEED);
        pthread_mutex_lock(&r->lock);
    }
    pthread_mutex_unlock(&r->lock);
    return NULL;
}

read_ahead *read_ahead_new(sluice_error *err) {
    read_ahead *r = allocate(1, sizeof *r, err);
    if (!r)
        return NULL;
    *r = (read_ahead){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    int failure = pthread_create(&r->thread, NULL, serve, r);
    if (!failure)
        return r;
    FAIL(err, "cannot start a thread to read weights ahead: %s", strerror(failure));
    free(r);
    return NULL;
}

void read_ahead_free(read_ahead *r) {
    if (!r)
        return;
    pthread_mutex_lock(&r->lock);
    r->ending = true;
    pthread_cond_signal(&r->changed);
    pthread_mutex_unlock(&r->lock);
    pthread_join(r->thread, NULL);
    free(r);
}

void read_ahead_ask(read_ahead *r, const void *address, uint64_t bytes) {
    const char *begin = address;
    size_t skipped = -(uintptr_t)begin % PIECE_BYTES;
    if (bytes <= skipped)
        return;
    pthread_mutex_lock(&r->lock);
    if (r->count == MOST_REQUESTS)
        drop_oldest(r);
    r->requests[r->count++] = (request){begin + skipped, begin + bytes};
    pthread_cond_signal(&r->changed);
    pthread_mutex_unlock(&r->lock);
}
