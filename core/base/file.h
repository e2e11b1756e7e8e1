/* Reading files: mapped, or copied whole. */
#ifndef SLUICE_BASE_FILE_H
#define SLUICE_BASE_FILE_H

#include "base/buffer.h"

typedef struct {
    const uint8_t *data; /* NULL for an empty file */
    size_t size;
    uint64_t modified; /* in nanoseconds of the calendar */
    int descriptor;    /* open while there is data */
} mapping;

bool file_map(const char *path, mapping *out, sluice_error *err);
void file_unmap(mapping *m);
/* Advises that a part will not be read again: it leaves this process's memory, and with `from_cache` the page
 * cache too. */
void file_drop(const mapping *m, uint64_t offset, uint64_t bytes, bool from_cache);
/* Appends a file or pipe to `out`, refusing one of more than `limit` bytes. */
bool file_read(const char *path, size_t limit, buffer *out, sluice_error *err);

#endif
