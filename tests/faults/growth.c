/* Arenas and buffers seldom call malloc, but any use of one might. The linker sends every use through here.
 */
#include "base/arena.h"
#include "base/buffer.h"
#include "injector.h"

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses) */
#define GROWING(type, name, parameters, ...)       \
    __typeof__(name) __real_##name, __wrap_##name; \
    type __wrap_##name parameters {                \
        if (!fault_is_due(CALL_MEMORY))            \
            return __real_##name(__VA_ARGS__);     \
        FAIL_MEMORY(err);                          \
        return 0;                                  \
    }

GROWING(void *, arena_alloc, (arena * a, size_t count, size_t size, sluice_error *err), a, count, size, err)
GROWING(char *, arena_text, (arena * a, const char *text, size_t length, sluice_error *err), a, text, length,
        err)
GROWING(void *, buffer_extend, (buffer * b, size_t size, sluice_error *err), b, size, err)
GROWING(bool, buffer_append, (buffer * b, const void *bytes, size_t size, sluice_error *err), b, bytes, size,
        err)
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
