/* The calls that can be made to fail. Preloaded, these stand in for the C library's in every library. */
#include "injector.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name) */
#define REAL(name)                                      \
    ({                                                  \
        static __typeof__(name) *next;                  \
        next ? next : (next = dlsym(RTLD_NEXT, #name)); \
    })

#define FAILING(kind, type, failure, name, parameters, ...)            \
    type name parameters {                                             \
        return fault_is_due(kind) ? failure : REAL(name)(__VA_ARGS__); \
    }
#define FILE_CALL(type, ...) FAILING(CALL_FILE, type, -1, __VA_ARGS__)
#define SOCKET_CALL(type, ...) FAILING(CALL_SOCKET, type, -1, __VA_ARGS__)

/* Memory. */

/* Found before there is anything to free, since dlsym frees the message of an earlier failure. */
static void (*real_free)(void *);

static void *held(void *block) {
    if (!real_free)
        real_free = REAL(free);
    fault_note_held(HELD_BLOCKS, block != NULL);
    return block;
}

void *malloc(size_t size) {
    return fault_is_due(CALL_MEMORY) ? NULL : held(REAL(malloc)(size));
}

void *calloc(size_t count, size_t size) {
    return fault_is_due(CALL_MEMORY) ? NULL : held(REAL(calloc)(count, size));
}

void *aligned_alloc(size_t alignment, size_t size) {
    return fault_is_due(CALL_MEMORY) ? NULL : held(REAL(aligned_alloc)(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    *block = aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
    return *block ? 0 : ENOMEM;
}

void *realloc(void *block, size_t size) {
    if (!block)
        return malloc(size);
    return fault_is_due(CALL_MEMORY) ? NULL : REAL(realloc)(block, size);
}

void free(void *block) {
    if (!block)
        return;
    fault_note_held(HELD_BLOCKS, -1);
    real_free(block);
}

/* AddressSanitizer's own would not come through malloc. */
char *strndup(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    char *copy = calloc(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

char *strdup(const char *text) {
    return strndup(text, strlen(text));
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    if (fault_is_due(CALL_MEMORY))
        return MAP_FAILED;
    void *mapped = REAL(mmap)(address, size, protection, flags, file, offset);
    fault_note_held(HELD_MAPPINGS, mapped != MAP_FAILED && !(flags & MAP_FIXED));
    return mapped;
}

int munmap(void *address, size_t size) {
    fault_note_held(HELD_MAPPINGS, -1);
    return REAL(munmap)(address, size);
}

FAILING(CALL_MEMORY, int, -1, mlock, (const void *address, size_t size), address, size)
FAILING(CALL_MEMORY, int, -1, madvise, (void *address, size_t size, int advice), address, size, advice)

/* Threads. */

typedef struct {
    void *(*function)(void *), *argument;
} thread_start;

static void *begin_thread(void *argument) {
    thread_start start = *(thread_start *)argument;
    free(argument);
    fault_take_role(fault_role_for(start.function));
    return start.function(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument) {
    thread_start *start = malloc(sizeof *start); /* whose failure stands for the thread's */
    if (!start)
        return EAGAIN;
    *start = (thread_start){function, argument};
    fault_role_for(function);
    fault_shelter(1);
    int failure = REAL(pthread_create)(thread, attributes, begin_thread, start);
    fault_shelter(-1);
    if (failure)
        free(start);
    return failure;
}

/* Files. */

int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return fault_is_due(CALL_FILE) ? -1 : REAL(open)(path, flags, mode);
}

static bool stream_fails(FILE *stream) {
    bool fails = fault_is_due(CALL_FILE);
    stream->_flags |= fails ? _IO_ERR_SEEN : 0;
    return fails;
}

size_t fread(void *to, size_t size, size_t count, FILE *stream) {
    return stream_fails(stream) ? 0 : REAL(fread)(to, size, count, stream);
}

char *fgets(char *to, int size, FILE *stream) {
    return stream_fails(stream) ? NULL : REAL(fgets)(to, size, stream);
}

FAILING(CALL_FILE, FILE *, NULL, fopen, (const char *path, const char *mode), path, mode)
FAILING(CALL_FILE, DIR *, NULL, opendir, (const char *path), path)
FAILING(CALL_FILE, struct dirent *, NULL, readdir, (DIR * folder), folder)
FAILING(CALL_FILE, char *, NULL, realpath, (const char *path, char *to), path, to)
FAILING(CALL_FILE, char *, NULL, getcwd, (char *to, size_t size), to, size)
FILE_CALL(int, scandir,
          (const char *path, struct dirent ***found, int (*filter)(const struct dirent *),
           int (*order)(const struct dirent **, const struct dirent **)),
          path, found, filter, order)
FILE_CALL(ssize_t, read, (int file, void *to, size_t size), file, to, size)
FILE_CALL(ssize_t, pread, (int file, void *to, size_t size, off_t at), file, to, size, at)
FILE_CALL(ssize_t, readv, (int file, const struct iovec *parts, int count), file, parts, count)
FILE_CALL(ssize_t, write, (int file, const void *from, size_t size), file, from, size)
FILE_CALL(int, stat, (const char *path, struct stat *status), path, status)
FILE_CALL(int, fstat, (int file, struct stat *status), file, status)
FILE_CALL(int, fstatat, (int at, const char *path, struct stat *status, int flags), at, path, status, flags)
FILE_CALL(int, statvfs, (const char *path, struct statvfs *status), path, status)
FILE_CALL(int, fstatvfs, (int file, struct statvfs *status), file, status)
FILE_CALL(int, access, (const char *path, int mode), path, mode)
FILE_CALL(int, mkdir, (const char *path, mode_t mode), path, mode)
FILE_CALL(int, chmod, (const char *path, mode_t mode), path, mode)
FILE_CALL(int, flock, (int file, int operation), file, operation)
FILE_CALL(int, fallocate, (int file, int mode, off_t at, off_t size), file, mode, at, size)
FILE_CALL(int, ftruncate, (int file, off_t size), file, size)
FILE_CALL(int, fsync, (int file), file)
FILE_CALL(int, fdatasync, (int file), file)
FILE_CALL(int, rename, (const char *from, const char *to), from, to)
FILE_CALL(int, linkat, (int at, const char *from, int to_at, const char *to, int flags), at, from, to_at, to,
          flags)
FILE_CALL(int, unlink, (const char *path), path)
FILE_CALL(int, unlinkat, (int at, const char *path, int flags), at, path, flags)
FILE_CALL(int, utimensat, (int at, const char *path, const struct timespec times[2], int flags), at, path,
          times, flags)
FILE_CALL(int, getentropy, (void *to, size_t size), to, size)

/* Sockets. */

SOCKET_CALL(int, accept4, (int socket, __SOCKADDR_ARG peer, socklen_t *size, int flags), socket, peer, size,
            flags)
SOCKET_CALL(ssize_t, recv, (int socket, void *to, size_t size, int flags), socket, to, size, flags)
SOCKET_CALL(ssize_t, send, (int socket, const void *from, size_t size, int flags), socket, from, size, flags)
SOCKET_CALL(ssize_t, sendmsg, (int socket, const struct msghdr *message, int flags), socket, message, flags)

/* Libraries. One stays loaded once opened, since OpenBLAS is slow to start and never frees all it takes. */

void *dlopen(const char *path, int flags) {
    void *library = REAL(dlopen)(fault_is_due(CALL_FILE) ? "/dev/null" : path, flags | RTLD_NODELETE);
    fault_note_held(HELD_LIBRARIES, library != NULL);
    return library;
}

int dlclose(void *library) {
    fault_note_held(HELD_LIBRARIES, -1);
    return REAL(dlclose)(library);
}
/* NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name) */
