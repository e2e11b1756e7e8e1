#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *buffer_extend(buffer *b, size_t size, sluice_error *err) {
    if (size >= b->capacity - b->size) {
        size_t capacity = MAX(b->size + size + 1, MAX(2 * b->capacity, 64));
        char *data = size < SIZE_MAX / 4 ? realloc(b->data, capacity) : NULL;
        if (!data) {
            FAIL_MEMORY(err);
            return NULL;
        }
        b->data = data;
        b->capacity = capacity;
    }
    b->size += size;
    b->data[b->size] = '\0';
    return b->data + b->size - size;
}

void *buffer_reuse(buffer *b, size_t size, sluice_error *err) {
    b->size = 0;
    return buffer_extend(b, size, err);
}

bool buffer_append(buffer *b, const void *bytes, size_t size, sluice_error *err) {
    void *room = buffer_extend(b, size, err);
    if (room && size)
        memcpy(room, bytes, size);
    return room;
}

bool buffer_printf(buffer *b, sluice_error *err, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return FAIL_MEMORY(err);
    bool ok = buffer_append(b, text, (size_t)length, err);
    free(text);
    return ok;
}

void buffer_free(buffer *b) {
    free(b->data);
    *b = (buffer){0};
}
