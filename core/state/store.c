/* The folder is the only index, and a file's time is its stamp, so there is nothing for a crash or a second
 * process to leave inconsistent. */
#include "state/store.h"

#include "base/buffer.h"
#include "base/output.h"
#include "base/paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#define NANOSECONDS INT64_C(1000000000)
#define LARGEST_DEFAULT (20 * GIB)

enum {
    NAME_BYTES = 2 * sizeof(state_key) + sizeof ".kv",
    /* A process counts the folder again after writing this part of the capacity, and leaves two such parts
     * free. So two together stay within it. */
    PARTS = 16,
    DISK_SHARE = 4, /* by default the store takes at most one in so many of the bytes that it could */
};

struct store {
    char folder[PATH_MAX - NAME_BYTES - 1];
    uint64_t configured;
    uint64_t allowance; /* bytes that may be written before the folder is counted again */
};

typedef struct {
    char magic[8];
    uint32_t version, header_bytes;
    uint64_t size;
    uint64_t checksum;
    state_key key;
} header;

static header header_for(const state_key *key, const void *bytes, size_t size) {
    return (header){{'S', 'L', 'U', 'I', 'C', 'E', 'K', 'V'},
                    STORE_VERSION,
                    sizeof(header),
                    size,
                    XXH3_64bits(bytes, size),
                    *key};
}

typedef struct {
    char text[PATH_MAX];
} record_path;

static record_path path_of(const store *s, const state_key *key) {
    static const char digits[] = "0123456789abcdef";
    record_path path;
    char *end = stpcpy(stpcpy(path.text, s->folder), "/");
    for (size_t i = 0; i < sizeof key->bytes; i++) {
        *end++ = digits[key->bytes[i] >> 4];
        *end++ = digits[key->bytes[i] & 15];
    }
    memcpy(end, ".kv", sizeof ".kv");
    return path;
}

static bool make_folder(const store *s, sluice_error *err) {
    struct stat status;
    if (!paths_make_parents(s->folder, err))
        return false;
    if ((mkdir(s->folder, 0700) && errno != EEXIST) || stat(s->folder, &status))
        return FAIL_ERRNO(err, "cannot create the folder %s", s->folder);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return FAIL(err, "%s is not a folder of this user's", s->folder);
    return (status.st_mode & 0777) == 0700 || !chmod(s->folder, 0700) ||
           FAIL_ERRNO(err, "cannot make %s private", s->folder);
}

store *store_open(const char *folder, uint64_t capacity, sluice_error *err) {
    store *s = allocate(1, sizeof *s, err);
    if (!s)
        return NULL;
    s->configured = capacity;
    bool fits = (size_t)snprintf(s->folder, sizeof s->folder, "%s", folder) < sizeof s->folder;
    if (fits ? make_folder(s, err) : FAIL(err, "this path is too long: %s", folder))
        return s;
    free(s);
    return NULL;
}

void store_close(store *s) {
    free(s);
}

bool store_has(const store *s, const state_key *key) {
    return !access(path_of(s, key).text, F_OK);
}

bool store_restamp(const store *s, const state_key *key, int64_t stamp) {
    struct timespec when = {stamp / NANOSECONDS, stamp % NANOSECONDS};
    return !utimensat(AT_FDCWD, path_of(s, key).text, (struct timespec[]){when, when}, AT_SYMLINK_NOFOLLOW);
}

bool store_read(const store *s, const state_key *key, void *bytes, size_t size) {
    record_path path = path_of(s, key);
    int fd = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return false;
    header found;
    struct iovec parts[] = {{&found, sizeof found}, {bytes, size}};
    bool ok = readv(fd, parts, COUNT_OF(parts)) == (ssize_t)(sizeof found + size);
    close(fd);
    if (ok) {
        header expected = header_for(key, bytes, size);
        ok = !memcmp(&found, &expected, sizeof found);
    }
    if (!ok)
        unlink(path.text);
    return ok;
}

typedef struct {
    int64_t stamp;
    uint64_t bytes;
    char name[NAME_BYTES];
} listed_file;

/* What a killed writer left behind counts too. */
static bool is_ours(const char *name) {
    const char *ending = strrchr(name, '.');
    return ending && strlen(name) < NAME_BYTES && (!strcmp(ending, ".kv") || !strcmp(ending, ".partial"));
}

static bool list_files(DIR *folder, buffer *files, uint64_t *total, sluice_error *err) {
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!is_ours(entry->d_name) || fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
            continue;
        int64_t seconds = MIN(MAX(status.st_mtim.tv_sec, 0), INT64_MAX / NANOSECONDS - 1);
        listed_file file = {seconds * NANOSECONDS + status.st_mtim.tv_nsec, (uint64_t)status.st_size, ""};
        memcpy(file.name, entry->d_name, strlen(entry->d_name));
        if (!buffer_append(files, &file, sizeof file, err))
            return false;
        *total += file.bytes;
    }
    return true;
}

static int by_stamp(const void *a, const void *b) {
    const listed_file *first = a, *second = b;
    return (first->stamp > second->stamp) - (first->stamp < second->stamp);
}

static uint64_t capacity_of(const store *s, uint64_t used) {
    struct statvfs disk;
    if (s->configured || statvfs(s->folder, &disk) || !disk.f_blocks)
        return s->configured ? s->configured : LARGEST_DEFAULT;
    return MIN(LARGEST_DEFAULT, ((uint64_t)disk.f_bavail * disk.f_frsize + used) / DISK_SHARE);
}

/* A stamp in the future, from a clock that was wrong, protects nothing. */
static bool is_spared(const listed_file *file, int64_t stamp) {
    return file->stamp > stamp && file->stamp / NANOSECONDS <= time(NULL) + 1;
}

static bool remove_earliest(store *s, DIR *folder, buffer *listing, uint64_t used, uint64_t more,
                            int64_t stamp) {
    listed_file *files = (listed_file *)listing->data;
    size_t count = listing->size / sizeof *files;
    uint64_t capacity = capacity_of(s, used), part = capacity / PARTS, target = capacity - 2 * part;
    if (more > target)
        return false;
    if (count)
        qsort(files, count, sizeof *files, by_stamp);
    for (size_t i = 0; i < count && used + more > target; i++)
        if (!is_spared(&files[i], stamp) && (!unlinkat(dirfd(folder), files[i].name, 0) || errno == ENOENT))
            used -= files[i].bytes;
    s->allowance = used + more <= target ? MAX(more, part) : 0;
    return used + more <= target;
}

bool store_make_room(store *s, uint64_t more, int64_t stamp, sluice_error *err) {
    if (!make_folder(s, err))
        return false;
    DIR *folder = opendir(s->folder);
    if (!folder)
        return FAIL_ERRNO(err, "cannot list %s", s->folder);
    buffer listing = {0};
    uint64_t used = 0;
    bool ok = list_files(folder, &listing, &used, err) &&
              (remove_earliest(s, folder, &listing, used, more, stamp) ||
               FAIL(err, "the conversations in use do not fit in %s; raise --store-size", s->folder));
    buffer_free(&listing);
    closedir(folder);
    return ok;
}

bool store_write(store *s, const state_key *key, int64_t stamp, const void *bytes, size_t size,
                 sluice_error *err) {
    header head = header_for(key, bytes, size);
    uint64_t total = sizeof head + size;
    if (!(total > s->allowance ? store_make_room(s, total, stamp, err) : make_folder(s, err)))
        return false;
    s->allowance -= total;
    output *out = output_open_private(path_of(s, key).text, total, err);
    bool ok = out && output_write(out, &head, sizeof head, err) && output_write(out, bytes, size, err) &&
              output_commit(out, err);
    output_close(out);
    if (ok)
        store_restamp(s, key, stamp);
    return ok;
}
