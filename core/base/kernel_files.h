/* Reading the small files of /proc and /sys, any of which may be missing. */
#ifndef SLUICE_BASE_KERNEL_FILES_H
#define SLUICE_BASE_KERNEL_FILES_H

#include <stdint.h>
#include <stdio.h>

/* NULL on failure. */
FILE *open_in(const char *folder, const char *name);
/* Word `index` after `key`, on the first line that starts with it; `otherwise` if that is no number. */
uint64_t read_number(const char *folder, const char *name, const char *key, int index, uint64_t otherwise);

#endif
