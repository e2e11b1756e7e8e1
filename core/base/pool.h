/* Worker threads for parallel loops. */
#ifndef SLUICE_BASE_POOL_H
#define SLUICE_BASE_POOL_H

#include "base/error.h"
#include "sluice_plugin.h"

typedef struct pool pool;

/* `threads` counts the caller, which takes part in every loop. */
pool *pool_new(int threads, sluice_error *err);
void pool_free(pool *p);
/* Later loops use at most this many of the threads. */
void pool_limit(pool *p, int threads);
/* As sluice_host's parallel_for. */
void pool_for(pool *p, size_t count, sluice_task *task, void *argument);

#endif
