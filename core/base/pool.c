/* A decode step is hundreds of loops of microseconds each, so workers spin between loops and sleep only when
 * none comes for a while. The caller waits for tasks, not for workers: one that the system has not scheduled
 * holds nobody up. */
#include "base/pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { SPINS_PER_YIELD = 1024, SPINS_BEFORE_SLEEP = 64 * SPINS_PER_YIELD };

typedef struct {
    pool *owner;
    pthread_t thread;
    int number;
} worker;

struct pool {
    /* Tasks are numbered through all loops, so a claim made late can never belong to the wrong loop. */
    _Atomic uint64_t claimed, end;
    char apart[64];
    _Atomic uint64_t finished;
    uint64_t begin;
    sluice_task *task;
    void *argument;
    atomic_int limit, sleepers;
    atomic_bool closing;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int started;
    worker workers[];
};

static void relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* `yield` takes no time on these cores, so workers would sleep too soon */
#endif
}

static bool has_work(pool *p, int number) {
    return p->claimed < p->end && number < p->limit;
}

static void run_tasks(pool *p, int number) {
    uint64_t next = p->claimed;
    while (next < p->end && number < p->limit) {
        if (!atomic_compare_exchange_weak(&p->claimed, &next, next + 1))
            continue;
        p->task(p->argument, next - p->begin, (uint32_t)number);
        p->finished++;
        next = p->claimed;
    }
}

static void await_work(pool *p, int number) {
    for (unsigned spins = 1; spins < SPINS_BEFORE_SLEEP; spins++) {
        if (has_work(p, number) || p->closing)
            return;
        relax(spins);
    }
    pthread_mutex_lock(&p->lock);
    p->sleepers++;
    while (!has_work(p, number) && !p->closing)
        pthread_cond_wait(&p->wake, &p->lock);
    p->sleepers--;
    pthread_mutex_unlock(&p->lock);
}

static void *work(void *argument) {
    const worker *self = argument;
    while (!self->owner->closing) {
        run_tasks(self->owner, self->number);
        await_work(self->owner, self->number);
    }
    return NULL;
}

static void wake_all(pool *p) {
    pthread_mutex_lock(&p->lock);
    pthread_cond_broadcast(&p->wake);
    pthread_mutex_unlock(&p->lock);
}

pool *pool_new(int threads, sluice_error *err) {
    pool *p = allocate(1, sizeof *p + (size_t)threads * sizeof(worker), err);
    if (!p)
        return NULL;
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->wake, NULL);
    p->limit = threads;
    for (; p->started < threads - 1; p->started++) {
        worker *w = &p->workers[p->started];
        *w = (worker){.owner = p, .number = p->started + 1};
        errno = pthread_create(&w->thread, NULL, work, w);
        if (errno) {
            FAIL_ERRNO(err, "cannot start %d threads", threads);
            pool_free(p);
            return NULL;
        }
    }
    return p;
}

void pool_free(pool *p) {
    if (!p)
        return;
    p->closing = true;
    wake_all(p);
    for (int i = 0; i < p->started; i++)
        pthread_join(p->workers[i].thread, NULL);
    pthread_cond_destroy(&p->wake);
    pthread_mutex_destroy(&p->lock);
    free(p);
}

void pool_limit(pool *p, int threads) {
    p->limit = MAX(1, MIN(threads, p->started + 1));
}

void pool_for(pool *p, size_t count, sluice_task *task, void *argument) {
    if (count == 1) {
        task(argument, 0, 0);
        return;
    }
    p->task = task;
    p->argument = argument;
    p->begin = p->end;
    p->end = p->begin + count;
    /* Workers beyond the limit are expected to be asleep. */
    if (p->sleepers > p->started + 1 - p->limit)
        wake_all(p);
    run_tasks(p, 0);
    for (unsigned spins = 1; p->finished != p->end; spins++)
        relax(spins);
}
