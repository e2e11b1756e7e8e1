/* The linker puts these in place of the C library's functions, so that the core does not spend real time on
 * gigabytes of zeros. The plugin charges the virtual clock for the copies. */
#include "blank.h"

#include <sys/mman.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses the names */
void *__real_memcpy(void *to, const void *from, size_t bytes);
void *__wrap_memcpy(void *to, const void *from, size_t bytes);
int __wrap_madvise(void *address, size_t bytes, int advice);

void *__wrap_memcpy(void *to, const void *from, size_t bytes) {
    return copy_if_blank(to, from, bytes) ? to : __real_memcpy(to, from, bytes);
}

int __wrap_madvise(void *address, size_t bytes, int advice) {
    (void)address, (void)bytes, (void)advice;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */
