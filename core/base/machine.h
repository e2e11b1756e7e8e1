/* What this process may use of the machine. */
#ifndef SLUICE_BASE_MACHINE_H
#define SLUICE_BASE_MACHINE_H

#include <stdint.h>

/* Physical performance cores, within the affinity mask and cgroup limits. At least 1. */
int machine_default_threads(void);
/* Bytes that can be taken without swapping, the page cache included, within cgroup limits. */
uint64_t machine_available_memory(void);
/* Bytes in the last-level caches of the allowed processors, or 0 if that is unknown. */
uint64_t machine_cache_bytes(void);

#endif
