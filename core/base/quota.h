/* The limits that Linux sets this process, from /proc and from control groups of either version.
 * `root` is put before every path: "" for the running system. */
#ifndef SLUICE_BASE_QUOTA_H
#define SLUICE_BASE_QUOTA_H

#include <stdint.h>

/* Whole processors' worth of time, which may be 0; UINT64_MAX without a limit. */
uint64_t quota_processors(const char *root);
/* As machine_available_memory; UINT64_MAX if nothing can be read. */
uint64_t quota_memory(const char *root);
uint64_t quota_used_swap(const char *root);

#endif
