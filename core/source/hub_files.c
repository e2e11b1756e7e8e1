/* Lists of files, and making one from a folder. */
#include "source/hub_files.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool hub_files_add(arena *a, hub_files *list, hub_file file, sluice_error *err) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 16;
        hub_file *larger = arena_alloc(a, capacity, sizeof *larger, err);
        if (!larger)
            return false;
        if (list->count)
            memcpy(larger, list->at, list->count * sizeof *larger);
        *list = (hub_files){larger, list->count, capacity};
    }
    list->at[list->count++] = file;
    return true;
}

static bool matches(const char *pattern, const hub_file *file) {
    return !strchr(file->path, '/') && fnmatch(pattern, file->path, FNM_EXTMATCH) == 0;
}

bool hub_files_take(arena *a, const hub_files *list, const char *pattern, hub_files *out, sluice_error *err) {
    for (size_t i = 0; i < list->count; i++)
        if (matches(pattern, &list->at[i]) && !hub_files_add(a, out, list->at[i], err))
            return false;
    return true;
}

bool hub_files_has(const hub_files *list, const char *pattern) {
    for (size_t i = 0; i < list->count; i++)
        if (matches(pattern, &list->at[i]))
            return true;
    return false;
}

typedef struct {
    arena *memory;
    size_t root_length;
    hub_files *list;
} scan;

static bool scan_folder(const scan *s, const char *folder, int depth, sluice_error *err);

static bool scan_entry(const scan *s, const char *folder, const char *name, int depth, sluice_error *err) {
    const char *path = arena_printf(s->memory, err, "%s/%s", folder, name);
    struct stat status;
    if (!path)
        return false;
    if (stat(path, &status))
        return true; /* a link to nothing */
    if (S_ISDIR(status.st_mode))
        return !depth || scan_folder(s, path, depth - 1, err);
    hub_file file = {.path = path + s->root_length + 1, .size = (uint64_t)status.st_size};
    return !S_ISREG(status.st_mode) || hub_files_add(s->memory, s->list, file, err);
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static bool scan_folder(const scan *s, const char *folder, int depth, sluice_error *err) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        return FAIL_ERRNO(err, "cannot list %s", folder);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        ok = ok && scan_entry(s, folder, entries[i]->d_name, depth, err);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

bool hub_files_scan(arena *a, const char *folder, int depth, hub_files *list, sluice_error *err) {
    return scan_folder(&(scan){a, strlen(folder), list}, folder, depth, err);
}
