/* Guard pages, by mmap. */
#include "check/guarded.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

/* Several pages, so that a step of one row too many still lands in it. A multiple of every page size. */
enum { GUARD_BYTES = 64 * 1024 };

bool guarded_reserve(guarded *g, uint64_t size, sluice_error *err) {
    if (size <= g->size)
        return true;
    guarded_free(g);
    if (size > SIZE_MAX / 2)
        return FAIL(err, "cannot allocate %" PRIu64 " bytes", size);
    size_t rounded = roundup(size, (size_t)sysconf(_SC_PAGESIZE));
    uint8_t *all = mmap(NULL, rounded + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all != MAP_FAILED)
        *g = (guarded){all + GUARD_BYTES, rounded};
    if (g->data && !mprotect(g->data, g->size, PROT_READ | PROT_WRITE))
        return true;
    error_set_errno(err, "cannot allocate %" PRIu64 " bytes", size);
    guarded_free(g);
    return false;
}

bool guarded_make_read_only(const guarded *g, sluice_error *err) {
    return !mprotect(g->data, g->size, PROT_READ) || FAIL_ERRNO(err, "cannot protect memory");
}

void guarded_free(guarded *g) {
    if (g->data)
        munmap(g->data - GUARD_BYTES, g->size + 2 * GUARD_BYTES);
    *g = (guarded){0};
}
