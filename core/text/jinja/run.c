/* The memory and the error exit of a compilation or rendering. */
#include "text/jinja/run.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>

enum { SCRATCH_BYTES = 32 * 1024 };

static bool attempt(run *r, void (*work)(run *r, void *job), void *job) {
    if (setjmp(r->escape))
        return false;
    work(r, job);
    return true;
}

bool run_guarded(void (*work)(run *r, void *job), void *job, arena *memory, sluice_error *err) {
    /* The program around the library may have chosen decimal commas, or other names for the months. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return FAIL_MEMORY(err);
    locale_t previous = uselocale(plain);
    run r = {.memory = memory, .err = err};
    bool ok = attempt(&r, work, job);
    uselocale(previous);
    freelocale(plain);
    return ok;
}

void run_fail(run *r, const char *format, ...) {
    char cause[sizeof r->err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_set(r->err, "%s", cause);
    if (r->line)
        error_prefix(r->err, "line %u", r->line);
    longjmp(r->escape, 1);
}

void *run_alloc(run *r, size_t count, size_t size) {
    if (r->memory->bytes + count * size > JINJA_MAX_MEMORY)
        run_fail(r, "over the limit of %d MiB of memory", JINJA_MAX_MEMORY >> 20);
    void *memory = arena_alloc(r->memory, count, size, r->err);
    if (!memory)
        run_fail(r, "%s", r->err->message);
    return memory;
}

void *run_scratch(run *r, size_t bytes) {
    bytes = roundup(bytes, _Alignof(max_align_t));
    if (bytes > SCRATCH_BYTES - r->scratch_used)
        return run_alloc(r, bytes, 1);
    if (!r->scratch)
        r->scratch = run_alloc(r, SCRATCH_BYTES, 1);
    r->scratch_used += bytes;
    return r->scratch + r->scratch_used - bytes;
}
