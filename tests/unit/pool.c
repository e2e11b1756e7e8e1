/* Parallel loops: each task runs once, on a thread number that no other task holds. */
#include "base/pool.h"

#include <criterion/criterion.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 4, MOST_TASKS = 40 };

TestSuite(pool, .timeout = 120);

typedef struct {
    uint32_t limit;
    int runs[MOST_TASKS];
    atomic_int busy[THREADS], faults, arrived;
} record;

static void note_run(void *argument, size_t index, uint32_t thread) {
    record *r = argument;
    if (thread >= r->limit || index >= MOST_TASKS || r->busy[thread]++) {
        r->faults++;
        return;
    }
    r->runs[index]++;
    r->busy[thread]--;
}

/* Ends only if `limit` tasks run at the same time. */
static void meet(void *argument, size_t index, uint32_t thread) {
    record *r = argument;
    note_run(r, index, thread);
    for (r->arrived++; r->arrived < (int)r->limit;)
        usleep(100);
}

static bool runs_once(pool *p, uint32_t limit, size_t count, sluice_task *task) {
    record r = {.limit = limit};
    pool_limit(p, (int)limit);
    pool_for(p, count, task, &r);
    for (size_t i = 0; i < MOST_TASKS; i++)
        r.faults += r.runs[i] != (i < count);
    return !r.faults;
}

static pool *new_pool(int threads) {
    sluice_error err;
    pool *p = pool_new(threads, &err);
    cr_assert(p);
    return p;
}

Test(pool, short_loops_with_changing_limits) {
    for (int threads = 1; threads <= THREADS; threads += THREADS - 1) {
        pool *p = new_pool(threads);
        int failures = 0;
        for (int loop = 0; loop < 20000; loop++)
            failures += !runs_once(p, 1 + loop / 7 % threads, loop % MOST_TASKS, note_run);
        cr_expect_eq(failures, 0);
        pool_free(p);
    }
}

Test(pool, sleeping_workers_come_back) {
    pool *p = new_pool(THREADS);
    for (uint32_t loop = 0; loop < 4 * THREADS; loop++) {
        uint32_t limit = THREADS - loop * 3 % THREADS;
        usleep(loop % 3 * 20000);
        cr_expect(runs_once(p, limit, limit, meet));
    }
    pool_free(p);
}

Test(pool, closing_at_once_or_asleep) {
    for (int i = 0; i < 20; i++) {
        pool *p = new_pool(THREADS);
        usleep(i ? 0 : 50000);
        pool_free(p);
    }
}
