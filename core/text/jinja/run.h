/* One compilation or rendering: its memory, its limits and its way out.
 *
 * All memory comes from one arena and nothing else is ever held, so an error simply jumps back to
 * run_guarded. Any function that takes a `run` may therefore not return. */
#ifndef SLUICE_TEXT_JINJA_RUN_H
#define SLUICE_TEXT_JINJA_RUN_H

#include "text/jinja/jinja.h"

#include <setjmp.h>

typedef struct {
    arena *memory;
    sluice_error *err;
    uint32_t line; /* for errors; 0 outside the template */
    uint32_t depth;
    uint64_t steps;
    char *scratch;
    size_t scratch_used;
    struct search *last_search;
    jmp_buf escape;
} run;

/* Calls `work` in the C locale, and says whether it came to its end. */
bool run_guarded(void (*work)(run *r, void *job), void *job, arena *memory, sluice_error *err);
_Noreturn void run_fail(run *r, const char *format, ...) PRINTF_LIKE(2, 3);

/* Zeroed memory that lasts as long as the arena. */
void *run_alloc(run *r, size_t count, size_t size) __attribute__((returns_nonnull));
/* Uninitialised memory that lasts until the caller puts r->scratch_used back. It keeps calls and loop bodies
 * from using up the arena. */
void *run_scratch(run *r, size_t bytes) __attribute__((returns_nonnull));

static inline void run_spend(run *r, uint64_t steps) {
    r->steps += steps;
    if (r->steps > JINJA_MAX_STEPS)
        run_fail(r, "over the limit of %d steps", JINJA_MAX_STEPS);
}

static inline void run_spend_bytes(run *r, size_t bytes) {
    run_spend(r, 1 + bytes / 32);
}

/* Every recursion passes through these two. */
static inline void run_enter(run *r) {
    run_spend(r, 1);
    if (++r->depth > JINJA_MAX_DEPTH)
        run_fail(r, "over the limit of %d levels of nesting", JINJA_MAX_DEPTH);
}

static inline void run_leave(run *r) {
    r->depth--;
}

#endif
