/* A lock with a condition that threads wait on until a time of clock_seconds. */
#ifndef SLUICE_BASE_MONITOR_H
#define SLUICE_BASE_MONITOR_H

#include "base/common.h"

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
} monitor;

#define MONITOR_INITIALIZER \
    { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER }

static inline void monitor_enter(monitor *m) {
    pthread_mutex_lock(&m->lock);
}

static inline void monitor_leave(monitor *m) {
    pthread_mutex_unlock(&m->lock);
}

static inline void monitor_leave_changed(monitor *m) {
    pthread_cond_broadcast(&m->changed);
    pthread_mutex_unlock(&m->lock);
}

static inline void monitor_wait(monitor *m) {
    pthread_cond_wait(&m->changed, &m->lock);
}

/* False once the deadline has passed. */
static inline bool monitor_wait_until(monitor *m, double deadline) {
    deadline = MIN(deadline, INT32_MAX);
    struct timespec when = {.tv_sec = (time_t)deadline};
    when.tv_nsec = (long)((deadline - (double)when.tv_sec) * 1e9);
    return !pthread_cond_clockwait(&m->changed, &m->lock, CLOCK_MONOTONIC, &when);
}

#endif
