/* jansson's lexer goes on when its buffer cannot grow. So a load never sees an allocation fail: we jump out
 * of it, and free what it holds. Any other use of jansson in the process goes straight to its allocator. */
#include "base/json.h"

#include <setjmp.h>
#include <stdlib.h>

typedef struct {
    jmp_buf escape;
    buffer log; /* the address of each block that is allocated, and again when it is freed */
} load;

static _Thread_local load *under_way;
static json_malloc_t plain_allocate;
static json_free_t plain_free;

static bool note(void *block) {
    sluice_error ignored;
    return buffer_append(&under_way->log, &block, sizeof block, &ignored);
}

static void *watched_allocate(size_t size) {
    void *block = plain_allocate(size);
    if (!under_way || (block && note(block)))
        return block;
    if (block)
        plain_free(block);
    longjmp(under_way->escape, 1);
}

static void watched_free(void *block) {
    if (under_way && !note(block))
        longjmp(under_way->escape, 1);
    plain_free(block);
}

__attribute__((constructor)) static void begin_watching(void) {
    json_get_alloc_funcs(&plain_allocate, &plain_free);
    json_set_alloc_funcs(watched_allocate, watched_free);
}

__attribute__((destructor)) static void end_watching(void) {
    json_malloc_t present;
    json_get_alloc_funcs(&present, NULL);
    if (present == watched_allocate)
        json_set_alloc_funcs(plain_allocate, plain_free);
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
    return (first > second) - (first < second);
}

/* Those are the blocks that the log names an odd number of times. */
static void free_held(const buffer *log) {
    void **blocks = (void **)log->data;
    size_t count = log->size / sizeof *blocks;
    if (count)
        qsort(blocks, count, sizeof *blocks, by_address);
    for (size_t i = 0; i < count; i++)
        if (i + 1 < count && blocks[i] == blocks[i + 1])
            i++;
        else
            plain_free(blocks[i]);
}

static json_t *load_or_escape(const char *text, size_t length, size_t flags, json_error_t *problem) {
    if (!setjmp(under_way->escape))
        return json_loadb(text, length, flags, problem);
    free_held(&under_way->log);
    *problem = (json_error_t){.text = "out of memory"};
    problem->text[sizeof problem->text - 1] = json_error_out_of_memory; /* where json_error_code looks */
    return NULL;
}

json_t *sluice_json_load(const char *text, size_t length, size_t flags, json_error_t *problem) {
    load this = {.log = {0}};
    under_way = &this;
    json_t *value = load_or_escape(text, length, flags, problem);
    under_way = NULL;
    buffer_free(&this.log);
    return value;
}

typedef struct {
    buffer *text;
    sluice_error *err;
    bool ok;
} dump;

/* A failure lasts, since jansson overlooks one within a key. */
static int add_dumped(const char *text, size_t length, void *argument) {
    dump *d = argument;
    d->ok = d->ok && buffer_append(d->text, text, length, d->err);
    return d->ok ? 0 : -1;
}

bool json_append(buffer *text, const json_t *value, size_t flags, sluice_error *err) {
    dump d = {text, err, true};
    return (!json_dump_callback(value, add_dumped, &d, flags) && d.ok) || FAIL_MEMORY(err);
}
