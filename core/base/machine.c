/* The running machine's topology and limits. */
#include "base/machine.h"

#include "base/common.h"
#include "base/cores.h"
#include "base/quota.h"

#include <unistd.h>

/* None, on failure. */
static cpu_set_t allowed_processors(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? (cpu_set_t){0} : allowed;
}

int machine_default_threads(void) {
    cpu_set_t allowed = allowed_processors();
    uint64_t cores = (uint64_t)cores_worth_using("", &allowed);
    /* A quota is rounded down: threads spin, so one too many gets them all throttled. */
    uint64_t quota = quota_processors("");
    return (int)MAX(1, MIN(cores, quota));
}

uint64_t machine_available_memory(void) {
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t quota = quota_memory("");
    return MIN(installed, quota);
}

uint64_t machine_cache_bytes(void) {
    cpu_set_t allowed = allowed_processors();
    return cores_cache_bytes("", &allowed);
}
