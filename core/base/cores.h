/* The processors, as /sys describes them under `root`, which is "" but in tests. */
#ifndef SLUICE_BASE_CORES_H
#define SLUICE_BASE_CORES_H

#include <sched.h>
#include <stdint.h>

/* The physical performance cores that have a processor in `allowed`. */
int cores_worth_using(const char *root, const cpu_set_t *allowed);
/* Bytes in the last-level caches of those processors together, or 0 if that is unknown. */
uint64_t cores_cache_bytes(const char *root, const cpu_set_t *allowed);

#endif
