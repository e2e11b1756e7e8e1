/* Writing a file that appears whole or not at all. */
#ifndef SLUICE_BASE_OUTPUT_H
#define SLUICE_BASE_OUTPUT_H

#include "base/error.h"

typedef struct output output;

/* Reserves `size` bytes, so that a full disk fails here. A file at `path` is untouched until the commit. */
output *output_open(const char *path, uint64_t size, sluice_error *err);
/* The same, for a file that only this user can read. */
output *output_open_private(const char *path, uint64_t size, sluice_error *err);
bool output_write(output *out, const void *bytes, size_t size, sluice_error *err);
/* Ends the file with so many zeros beyond what was reserved, which take no space on most file systems. */
bool output_add_hole(output *out, uint64_t size, sluice_error *err);
/* Once exactly the reserved size is written: puts the file on disk, then under its name. */
bool output_commit(output *out, sluice_error *err);
/* Discards what was not committed. Accepts NULL. */
void output_close(output *out);

#endif
