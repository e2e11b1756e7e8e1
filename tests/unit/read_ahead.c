/* Reading ahead: what is asked for comes into memory without being touched. */
#include "weights/read_ahead.h"
#include "weights/residence.h"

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

static mapping sparse_file(size_t parts) {
    char path[] = BUILD_DIR "/read-ahead-XXXXXX";
    int fd = mkstemp(path);
    mapping file;
    sluice_error err;
    cr_assert(fd >= 0 && !ftruncate(fd, (off_t)parts * PART_BYTES) && file_map(path, &file, &err));
    unlink(path);
    close(fd);
    return file;
}

Test(read_ahead, brings_in_the_part_that_was_asked_for, .timeout = 120) {
    mapping file = sparse_file(3);
    sluice_error err;
    read_ahead *r = read_ahead_new(&err);
    cr_assert(r && !resident_bytes(file.data + PART_BYTES));
    read_ahead_ask(r, file.data + PART_BYTES, PART_BYTES);
    while (resident_bytes(file.data + PART_BYTES) < PART_BYTES / 16 * 15)
        usleep(1000);
    cr_expect_eq(resident_bytes(file.data), 0);
    read_ahead_free(r);
    file_unmap(&file);
}

Test(read_ahead, needed_weights_come_in_by_themselves_if_they_fit, .timeout = 120) {
    mapping shard = sparse_file(6);
    gguf_tensor tensors[] = {{.bytes = PART_BYTES},
                             {.offset = 3L * PART_BYTES - 32, .bytes = 3L * PART_BYTES}};
    gguf file = {.tensors = tensors, .tensor_count = 2, .shards = &shard, .shard_count = 1};
    for (int fits = false; fits <= true; fits++) {
        residence r;
        sluice_error err;
        cr_assert(residence_init(&r, &file, (bool[]){false, true}, (residence_terms){.fits = fits}, &err));
        while (fits && resident_bytes(shard.data + 5L * PART_BYTES) < PART_BYTES)
            usleep(1000);
        preload_wait(r.reading);
        cr_expect_eq(resident_bytes(shard.data), 0);
        for (size_t part = 3; part < 6; part++)
            cr_expect_eq(resident_bytes(shard.data + part * PART_BYTES), fits ? PART_BYTES : 0);
        residence_free(&r);
    }
    file_unmap(&shard);
}
