#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool map_descriptor(int fd, const char *path, mapping *out, sluice_error *err) {
    struct stat status;
    if (fstat(fd, &status))
        return FAIL_ERRNO(err, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return FAIL(err, "%s is not a regular file", path);
    if (!status.st_size)
        return true;
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        return FAIL_ERRNO(err, "cannot map %s", path);
    uint64_t modified = (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
    *out = (mapping){data, (size_t)status.st_size, modified, fd};
    return true;
}

bool file_map(const char *path, mapping *out, sluice_error *err) {
    *out = (mapping){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return FAIL_ERRNO(err, "cannot open %s", path);
    bool ok = map_descriptor(fd, path, out, err);
    if (!out->data)
        close(fd);
    return ok;
}

void file_unmap(mapping *m) {
    if (m->data) {
        munmap((void *)m->data, m->size);
        close(m->descriptor);
    }
    *m = (mapping){0};
}

void file_drop(const mapping *m, uint64_t offset, uint64_t bytes, bool from_cache) {
    /* From the start of a huge page, since the cache keeps any page that is dropped only in part. */
    uint64_t begin = offset / (2 * MIB) * (2 * MIB), length = offset + bytes - begin;
    madvise((void *)(m->data + begin), length, MADV_DONTNEED);
    if (from_cache)
        posix_fadvise(m->descriptor, (off_t)begin, (off_t)length, POSIX_FADV_DONTNEED);
}

bool file_read(const char *path, size_t limit, buffer *out, sluice_error *err) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL_ERRNO(err, "cannot open %s", path);
    char piece[16384];
    struct stat status;
    size_t announced = fstat(fileno(file), &status) ? 0 : (size_t)status.st_size, total = 0, got;
    bool ok;
    do {
        got = fread(piece, 1, sizeof piece, file);
        total += got;
        if (ferror(file))
            ok = FAIL_ERRNO(err, "cannot read %s", path);
        else if (MAX(total, announced) > limit)
            ok = FAIL(err, "%s is larger than the limit of %zu bytes", path, limit);
        else
            ok = buffer_append(out, piece, got, err);
    } while (ok && got == sizeof piece);
    fclose(file);
    return ok;
}
