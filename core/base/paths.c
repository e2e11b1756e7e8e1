/* Folders and small files in caches. */
#include "base/paths.h"

#include "base/log.h"
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

const char *paths_setting(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

static const char *in_home(arena *a, const char *name, sluice_error *err) {
    const char *home = paths_setting("HOME");
    /* System services run without HOME. */
    struct passwd entry, *found = NULL;
    char strings[4096];
    if (!home && !getpwuid_r(getuid(), &entry, strings, sizeof strings, &found) && found)
        home = found->pw_dir;
    if (home)
        return arena_printf(a, err, "%s/%s", home, name);
    FAIL(err, "there is no home folder for the cache; set HOME or XDG_CACHE_HOME");
    return NULL;
}

static const char *expand_home(arena *a, const char *path, sluice_error *err) {
    return strncmp(path, "~/", 2) == 0 ? in_home(a, path + 2, err) : path;
}

const char *paths_from_setting(arena *a, const char *variable, const char *parent, const char *name,
                               sluice_error *err) {
    const char *value = paths_setting(variable);
    return value ? expand_home(a, value, err) : arena_printf(a, err, "%s/%s", parent, name);
}

const char *paths_user_cache(arena *a, sluice_error *err) {
    const char *value = paths_setting("XDG_CACHE_HOME");
    return expand_home(a, value ? value : "~/.cache", err);
}

const char *paths_cache(arena *a, const char *name, sluice_error *err) {
    const char *root = paths_user_cache(a, err);
    return root ? arena_printf(a, err, "%s/sluice/%s", root, name) : NULL;
}

const char *paths_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool paths_make_parents(const char *path, sluice_error *err) {
    char folder[PATH_MAX];
    if (strlen(path) >= sizeof folder)
        return FAIL(err, "this path is too long: %s", path);
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (*folder && mkdir(folder, 0777) && errno != EEXIST)
            return FAIL_ERRNO(err, "cannot create the folder %s", folder);
    }
    return true;
}

bool paths_replace(const char *path, const char *text, sluice_error *err) {
    size_t size = strlen(text);
    output *out = paths_make_parents(path, err) ? output_open(path, size, err) : NULL;
    bool ok = out && output_write(out, text, size, err) && output_commit(out, err);
    output_close(out);
    return ok;
}

static bool wait_for_lock(int fd, const char *job) {
    if (!flock(fd, LOCK_EX | LOCK_NB))
        return true;
    if (errno != EWOULDBLOCK)
        return false;
    log_line(SLUICE_LOG_INFO, "waiting for another process that is %s", job);
    return !flock(fd, LOCK_EX);
}

int paths_lock(const char *path, const char *job, sluice_error *err) {
    if (!paths_make_parents(path, err))
        return -1;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd >= 0 && wait_for_lock(fd, job))
        return fd;
    FAIL_ERRNO(err, "cannot lock %s", path);
    if (fd >= 0)
        close(fd);
    return -1;
}
