/* The linker puts these in place of the real functions, so that the core spends no real time on gigabytes of
 * zeros, and asks no results of devices that compute nothing. The plugin charges the clock for the copies. */
#include "shortcuts.h"

#include "blank.h"
#include "check/proof.h"

static mapping weights;

void shortcuts_set_weights(const mapping *file) {
    weights = *file;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses the names */
void *__real_memcpy(void *to, const void *from, size_t bytes);
void *__wrap_memcpy(void *to, const void *from, size_t bytes);
void *__real_memset(void *to, int value, size_t bytes);
void *__wrap_memset(void *to, int value, size_t bytes);
int __wrap_madvise(void *address, size_t bytes, int advice);
bool __wrap_device_prove(const device_set *set, const device *d, const proof *p, sluice_error *err);

void *__wrap_memcpy(void *to, const void *from, size_t bytes) {
    bool of_weights = (uintptr_t)from - (uintptr_t)weights.data < weights.size;
    return copy_if_blank(to, from, bytes, of_weights) ? to : __real_memcpy(to, from, bytes);
}

/* Only activations are so large. */
void *__wrap_memset(void *to, int value, size_t bytes) {
    return __real_memset(to, value, bytes > MIB ? BLANK_SAMPLE : bytes);
}

int __wrap_madvise(void *address, size_t bytes, int advice) {
    (void)address, (void)bytes, (void)advice;
    return 0;
}

bool __wrap_device_prove(const device_set *set, const device *d, const proof *p, sluice_error *err) {
    (void)set, (void)d, (void)p, (void)err;
    return true;
}
/* NOLINTEND(bugprone-reserved-identifier) */
