/* Reading ahead: what is asked for comes into memory without being touched. */
#include "weights/read_ahead.h"
#include "base/file.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PART_BYTES = 8 << 20, LEAST_PAGE = 4096 };

static size_t resident_bytes(const uint8_t *part) {
    static unsigned char flags[PART_BYTES / LEAST_PAGE];
    size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = 0;
    cr_assert(!mincore((void *)part, PART_BYTES, flags));
    for (size_t i = 0; i < PART_BYTES / page; i++)
        bytes += (flags[i] & 1) * page;
    return bytes;
}

Test(read_ahead, brings_in_the_part_that_was_asked_for, .timeout = 120) {
    char path[] = BUILD_DIR "/read-ahead-XXXXXX";
    int fd = mkstemp(path);
    mapping file;
    sluice_error err;
    cr_assert(fd >= 0 && !ftruncate(fd, 3L * PART_BYTES) && file_map(path, &file, &err));
    unlink(path);
    close(fd);
    read_ahead *r = read_ahead_new(&err);
    cr_assert(r && !resident_bytes(file.data + PART_BYTES));
    read_ahead_ask(r, file.data + PART_BYTES, PART_BYTES);
    while (resident_bytes(file.data + PART_BYTES) < PART_BYTES / 16 * 15)
        usleep(1000);
    cr_expect_eq(resident_bytes(file.data), 0);
    read_ahead_free(r);
    file_unmap(&file);
}
