/* The file has no name while it is written, so the kernel removes it however the process ends. File systems
 * without unnamed files (NFS, FAT) get a passing name instead, which only a killed process leaves behind. */
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Large aligned writes let the page cache hold the file in large pages. */
enum { PIECE_BYTES = 8 << 20 };

struct output {
    char path[PATH_MAX], folder[PATH_MAX];
    char passing_path[PATH_MAX + 64];
    bool has_passing_name;
    int fd;
    uint64_t size, flushed;
    size_t waiting;
    uint8_t piece[];
};

static bool cannot_write(const output *out, sluice_error *err) {
    if (errno == ENOSPC || errno == EDQUOT)
        return FAIL(err, "cannot write %s: %s; it needs %" PRIu64 " MiB, so free some or choose another disk",
                    out->path, strerror(errno), howmany(out->size, MIB));
    return FAIL_ERRNO(err, "cannot write %s", out->path);
}

/* A link is followed, so that the new file lands on the disk where the old one is. */
static bool choose_paths(output *out, const char *path, sluice_error *err) {
    struct stat status;
    bool exists = !stat(path, &status);
    if (!exists && (errno != ENOENT || !*path))
        return FAIL_ERRNO(err, "cannot write %s", path);
    if (exists ? !S_ISREG(status.st_mode) : path[strlen(path) - 1] == '/')
        return FAIL(err, "cannot write %s: it is not a regular file; give a file name", path);
    if (!exists)
        snprintf(out->path, sizeof out->path, "%s", path);
    else if (access(path, W_OK) || !realpath(path, out->path))
        return FAIL_ERRNO(err, "cannot write %s", path);
    char copy[PATH_MAX];
    snprintf(out->folder, sizeof out->folder, "%s", dirname(memcpy(copy, out->path, sizeof copy)));
    uint64_t unique;
    if (getentropy(&unique, sizeof unique))
        return cannot_write(out, err);
    snprintf(out->passing_path, sizeof out->passing_path, "%s/sluice-%016" PRIx64 ".partial", out->folder,
             unique);
    return true;
}

static bool create(output *out, mode_t mode, sluice_error *err) {
    /* Naming an unnamed file takes /proc. */
    if (!access("/proc/self/fd", X_OK))
        out->fd = open(out->folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (out->fd < 0) {
        out->fd = open(out->passing_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
        out->has_passing_name = out->fd >= 0;
    }
    return out->fd >= 0 || cannot_write(out, err);
}

/* Passing this limit raises a signal, which would end the program without a word. */
static bool check_size_limit(const output *out, sluice_error *err) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) || out->size <= limit.rlim_cur ||
           FAIL(err, "cannot write %s: its %" PRIu64 " bytes pass the file size limit; raise 'ulimit -f'",
                out->path, out->size);
}

static bool reserve(output *out, sluice_error *err) {
    if (!check_size_limit(out, err))
        return false;
    /* Asked first, since a failing fallocate fills the disk for everyone on its way. */
    struct statvfs disk;
    if (!fstatvfs(out->fd, &disk) && disk.f_blocks && out->size > (uint64_t)disk.f_bavail * disk.f_frsize) {
        errno = ENOSPC;
        return cannot_write(out, err);
    }
    /* The size grows only with the data, so a leftover can never pass for whole. */
    while (out->size && fallocate(out->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)out->size) && errno != EOPNOTSUPP)
        if (errno != EINTR)
            return cannot_write(out, err);
    return true;
}

static output *open_with_mode(const char *path, uint64_t size, mode_t mode, sluice_error *err) {
    output *out = allocate(1, sizeof *out + MIN(size, PIECE_BYTES), err);
    if (!out)
        return NULL;
    out->fd = -1;
    out->size = size;
    if (choose_paths(out, path, err) && create(out, mode, err) && reserve(out, err))
        return out;
    output_close(out);
    return NULL;
}

output *output_open(const char *path, uint64_t size, sluice_error *err) {
    return open_with_mode(path, size, 0666, err);
}

output *output_open_private(const char *path, uint64_t size, sluice_error *err) {
    return open_with_mode(path, size, 0600, err);
}

static bool flush(output *out, sluice_error *err) {
    for (size_t done = 0; done < out->waiting;) {
        ssize_t count = write(out->fd, out->piece + done, out->waiting - done);
        if (count < 0 && errno != EINTR)
            return cannot_write(out, err);
        done += (size_t)MAX(count, 0);
    }
    /* Only a hint, to keep the disk busy meanwhile: fsync reports any failure. */
    sync_file_range(out->fd, (off_t)out->flushed, (off_t)out->waiting, SYNC_FILE_RANGE_WRITE);
    out->flushed += out->waiting;
    out->waiting = 0;
    return true;
}

bool output_write(output *out, const void *bytes, size_t size, sluice_error *err) {
    if (size > out->size - out->flushed - out->waiting)
        return FAIL(err, "%s got more than the %" PRIu64 " bytes reserved for it", out->path, out->size);
    for (size_t done = 0; done < size;) {
        size_t count = MIN(size - done, PIECE_BYTES - out->waiting);
        memcpy(out->piece + out->waiting, (const uint8_t *)bytes + done, count);
        out->waiting += count;
        done += count;
        if (out->waiting == PIECE_BYTES && !flush(out, err))
            return false;
    }
    return true;
}

bool output_add_hole(output *out, uint64_t size, sluice_error *err) {
    if (!flush(out, err))
        return false;
    out->size += size;
    out->flushed += size;
    return check_size_limit(out, err) && (!ftruncate(out->fd, (off_t)out->flushed) || cannot_write(out, err));
}

/* A link cannot replace a file, so replacing goes by way of the passing name. */
static bool give_name(output *out) {
    if (!out->has_passing_name) {
        char unnamed[32];
        snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", out->fd);
        if (!linkat(AT_FDCWD, unnamed, AT_FDCWD, out->path, AT_SYMLINK_FOLLOW))
            return true;
        if (errno != EEXIST || linkat(AT_FDCWD, unnamed, AT_FDCWD, out->passing_path, AT_SYMLINK_FOLLOW))
            return false;
    }
    out->has_passing_name = rename(out->passing_path, out->path) != 0;
    return !out->has_passing_name;
}

bool output_commit(output *out, sluice_error *err) {
    if (out->flushed + out->waiting != out->size)
        return FAIL(err, "%s got less than the %" PRIu64 " bytes reserved for it", out->path, out->size);
    return flush(out, err) && ((!fsync(out->fd) && give_name(out)) || cannot_write(out, err));
}

void output_close(output *out) {
    if (!out)
        return;
    if (out->fd >= 0)
        close(out->fd);
    if (out->has_passing_name)
        unlink(out->passing_path);
    free(out);
}
