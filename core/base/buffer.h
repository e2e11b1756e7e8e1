/* Growing bytes, also used for growing arrays. A zeroed buffer is empty. */
#ifndef SLUICE_BASE_BUFFER_H
#define SLUICE_BASE_BUFFER_H

#include "base/error.h"

typedef struct {
    char *data; /* from malloc; after any append, a NUL follows the bytes */
    size_t size, capacity;
} buffer;

/* Adds `size` bytes for the caller to fill and returns their address. */
void *buffer_extend(buffer *b, size_t size, sluice_error *err);
/* The same, in place of what it holds. */
void *buffer_reuse(buffer *b, size_t size, sluice_error *err);
bool buffer_append(buffer *b, const void *bytes, size_t size, sluice_error *err);
bool buffer_printf(buffer *b, sluice_error *err, const char *format, ...) PRINTF_LIKE(3, 4);
void buffer_free(buffer *b);

#endif
