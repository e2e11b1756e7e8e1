#include "base/region.h"

#include <inttypes.h>
#include <sys/mman.h>

bool region_new(region *r, uint64_t size, bool dense, const char *purpose, sluice_error *err) {
    size = MAX(size, 1);
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED)
        return FAIL_ERRNO(err, "cannot reserve %" PRIu64 " bytes for %s", size, purpose);
    madvise(data, size, dense ? MADV_HUGEPAGE : MADV_NOHUGEPAGE); /* only advice, so it may fail */
    *r = (region){data, size};
    return true;
}

void region_free(region *r) {
    if (r->data)
        munmap(r->data, r->size);
    *r = (region){0};
}
