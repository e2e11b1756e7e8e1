/* Stand-ins, put in place by the linker, that show AddressSanitizer more and keep each input short. */
#include "base/file.h"
#include "text/grammar/automaton.h"
#include "text/jinja/run.h"

#include <sanitizer/asan_interface.h>
#include <string.h>
#include <unistd.h>

#define WRAPPED(name) \
    __typeof__(name) real_##name __asm__("__real_" #name), wrap_##name __asm__("__wrap_" #name)

enum { GAP_BYTES = 16, TEMPLATE_STEPS = 50000 };

/* Neighbours in an arena would hide an overrun. */
WRAPPED(arena_alloc);
void *wrap_arena_alloc(arena *a, size_t count, size_t size, sluice_error *err) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX - GAP_BYTES)
        return real_arena_alloc(a, count, size, err);
    char *memory = real_arena_alloc(a, bytes + GAP_BYTES, 1, err);
    if (memory)
        ASAN_POISON_MEMORY_REGION(memory + bytes, GAP_BYTES);
    return memory;
}

WRAPPED(arena_text);
char *wrap_arena_text(arena *a, const char *text, size_t length, sluice_error *err) {
    char *copy = wrap_arena_alloc(a, length + 1, 1, err);
    return copy && length ? memcpy(copy, text, length) : copy;
}

/* So would the rest of a mapping's last page. */
static size_t slack_of(const mapping *m) {
    return roundup(m->size, (size_t)getpagesize()) - m->size;
}

WRAPPED(file_map);
bool wrap_file_map(const char *path, mapping *out, sluice_error *err) {
    bool ok = real_file_map(path, out, err);
    if (out->data)
        ASAN_POISON_MEMORY_REGION(out->data + out->size, slack_of(out));
    return ok;
}

WRAPPED(file_unmap);
void wrap_file_unmap(mapping *m) {
    if (m->data)
        ASAN_UNPOISON_MEMORY_REGION(m->data + m->size, slack_of(m));
    real_file_unmap(m);
}

typedef struct {
    void (*work)(run *r, void *job);
    void *job;
} template_work;

static void work_briefly(run *r, void *argument) {
    const template_work *inner = argument;
    r->steps = JINJA_MAX_STEPS - TEMPLATE_STEPS;
    inner->work(r, inner->job);
}

/* A template starts near its limit of steps. One that still takes long does work that is not counted. */
WRAPPED(run_guarded);
bool wrap_run_guarded(void (*work)(run *r, void *job), void *job, arena *memory, sluice_error *err) {
    return real_run_guarded(work_briefly, &(template_work){work, job}, memory, err);
}

/* A matcher then runs out of room, and tidies its states, within a short walk. */
WRAPPED(automaton_bytes);
size_t wrap_automaton_bytes(const automaton *a) {
    return 1024 * real_automaton_bytes(a);
}

/* Hash tables get their seeds here. With a count for a seed, a run repeats. */
WRAPPED(getentropy);
int wrap_getentropy(void *out, size_t size) {
    static _Atomic uint64_t calls;
    uint64_t count = ++calls;
    memcpy(memset(out, 0, size), &count, MIN(size, sizeof count));
    return 0;
}

WRAPPED(fsync);
int wrap_fsync(int fd) {
    (void)fd;
    return 0;
}
