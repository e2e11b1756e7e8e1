/* Errors: one message that names the cause, and the fix where there is one. */
#ifndef SLUICE_BASE_ERROR_H
#define SLUICE_BASE_ERROR_H

#include "base/common.h"
#include "sluice.h"

/* Replaces the message. The arguments may refer to the old one. */
void error_set(sluice_error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* The same, followed by ": " and errno's text. */
void error_set_errno(sluice_error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts "CONTEXT: " before the present message. */
void error_prefix(sluice_error *err, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool failed(void) {
    return false;
}

/* These evaluate to false, for `return FAIL(err, ...)`. */
#define FAIL(err, ...) (error_set(err, __VA_ARGS__), failed())
#define FAIL_ERRNO(err, ...) (error_set_errno(err, __VA_ARGS__), failed())
#define FAIL_WITHIN(err, ...) (error_prefix(err, __VA_ARGS__), failed())
#define FAIL_MEMORY(err) FAIL(err, "out of memory")

/* For a caller that tries something else after a failure, which it must not do after this one. */
bool error_is_lack_of_memory(const sluice_error *err);

/* calloc that sets the error, and succeeds for zero bytes too. */
void *allocate(size_t count, size_t size, sluice_error *err) __attribute__((malloc));

#endif
