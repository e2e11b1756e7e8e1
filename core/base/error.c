#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

PRINTF_LIKE(3, 0)
static void compose(sluice_error *err, const char *cause, const char *format, va_list arguments) {
    sluice_error made;
    size_t used = (size_t)vsnprintf(made.message, sizeof made.message, format, arguments);
    if (*cause && used < sizeof made.message)
        snprintf(made.message + used, sizeof made.message - used, ": %s", cause);
    /* Names quoted from a file must not steer a terminal or split the message. */
    for (char *c = made.message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
    *err = made;
}

#define COMPOSE(cause)                      \
    va_list arguments;                      \
    va_start(arguments, format);            \
    compose(err, cause, format, arguments); \
    va_end(arguments)

void error_set(sluice_error *err, const char *format, ...) {
    COMPOSE("");
}

void error_set_errno(sluice_error *err, const char *format, ...) {
    COMPOSE(strerror(errno));
}

void error_prefix(sluice_error *err, const char *format, ...) {
    COMPOSE(err->message);
}

bool error_is_lack_of_memory(const sluice_error *err) {
    const char *cause = strrchr(err->message, ':');
    return !strcmp(cause ? cause + 1 + strspn(cause + 1, " ") : err->message, "out of memory");
}

void *allocate(size_t count, size_t size, sluice_error *err) {
    void *memory = calloc(MAX(count, 1), MAX(size, 1));
    if (!memory)
        FAIL_MEMORY(err);
    return memory;
}

void sluice_free(void *memory) {
    free(memory);
}
