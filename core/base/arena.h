/* Many allocations that end together. A zeroed arena is empty. */
#ifndef SLUICE_BASE_ARENA_H
#define SLUICE_BASE_ARENA_H

#include "base/error.h"

typedef struct {
    struct arena_block *newest;
    size_t bytes; /* taken from the system so far */
} arena;

/* Zeroed memory, aligned for any type. */
void *arena_alloc(arena *a, size_t count, size_t size, sluice_error *err);
/* A copy of `length` bytes with a NUL after it. */
char *arena_text(arena *a, const char *text, size_t length, sluice_error *err);
char *arena_printf(arena *a, sluice_error *err, const char *format, ...) PRINTF_LIKE(3, 4);
void arena_free(arena *a);

#endif
