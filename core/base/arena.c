#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 64 * 1024, ALIGNMENT = _Alignof(max_align_t) };

struct arena_block {
    struct arena_block *older;
    size_t used, size;
    max_align_t data[];
};

void *arena_alloc(arena *a, size_t count, size_t size, sluice_error *err) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) {
        FAIL_MEMORY(err);
        return NULL;
    }
    bytes = roundup(bytes, ALIGNMENT);
    struct arena_block *block = a->newest;
    if (!block || block->size - block->used < bytes) {
        size_t room = MAX(bytes, BLOCK_BYTES);
        block = allocate(1, sizeof *block + room, err);
        if (!block)
            return NULL;
        *block = (struct arena_block){.older = a->newest, .size = room};
        a->newest = block;
        a->bytes += room;
    }
    block->used += bytes;
    return (char *)block->data + block->used - bytes;
}

char *arena_text(arena *a, const char *text, size_t length, sluice_error *err) {
    char *copy = arena_alloc(a, length + 1, 1, err);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *arena_printf(arena *a, sluice_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(a, size, 1, err);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, size, format, arguments);
        va_end(arguments);
    }
    return text;
}

void arena_free(arena *a) {
    while (a->newest) {
        struct arena_block *block = a->newest;
        a->newest = block->older;
        free(block);
    }
    a->bytes = 0;
}
