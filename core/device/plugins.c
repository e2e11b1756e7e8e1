/* Plugins are loaded by absolute path only, so neither the working directory nor the dynamic linker's search
 * path can supply one. */
#include "device/plugins.h"

#include "base/log.h"

#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#define TERMINATE(text) ((text)[sizeof(text) - 1] = 0)

const char *fault_text(sluice_fault *fault) {
    TERMINATE(fault->message);
    return *fault->message ? fault->message : "the plugin gave no reason";
}

const plugin *plugins_find_device(const plugin_list *list, const char *name) {
    for (const plugin *p = list->first; p; p = p->next)
        for (uint32_t i = 0; i < p->device_count; i++)
            if (!strcasecmp(p->devices[i].name, name))
                return p;
    return NULL;
}

static bool check_table(const sluice_backend *table, sluice_error *err) {
    const size_t required = offsetof(sluice_backend, extension);
    if (!table)
        return FAIL(err, "its sluice_plugin_entry returned no table");
    if (table->size >= offsetof(sluice_backend, name) && table->abi_major != SLUICE_ABI_MAJOR)
        return FAIL(err, "it was built for plugin ABI %u, and this sluice has ABI %d; rebuild it",
                    table->abi_major, SLUICE_ABI_MAJOR);
    if (table->size < required)
        return FAIL(err,
                    "its table has %u bytes, fewer than the %zu required; set size to sizeof(sluice_backend)",
                    table->size, required);
    if (!table->name || !table->enumerate || !table->open || !table->close || !table->supports || !table->run)
        return FAIL(err, "its table lacks one of name, enumerate, open, close, supports and run");
    return true;
}

static bool check_device_name(const plugin_list *list, const char *name, sluice_error *err) {
    bool plain = *name;
    for (const char *c = name; *c; c++)
        plain &= isalnum((unsigned char)*c) || strchr("-_.", *c);
    if (!plain)
        return FAIL(err, "its device name \"%s\" is not a word of letters, digits, '-', '_' and '.'", name);
    const plugin *owner = plugins_find_device(list, name);
    return !owner || FAIL(err, "the device name %s is already taken by %s", name, owner->path);
}

static bool enumerate(plugin_list *list, plugin *p, sluice_error *err) {
    for (;; p->device_count++) {
        union {
            uint8_t room[SLUICE_INFO_ROOM];
            sluice_device_info info;
        } given = {{0}};
        sluice_fault fault = {0};
        if (!p->backend->enumerate(p->device_count, &given.info, &fault)) {
            if (*fault.message)
                return FAIL(err, "%s", fault_text(&fault));
            return p->device_count || FAIL(err, "it found no device");
        }
        if (p->device_count == PLUGIN_MAX_DEVICES)
            return FAIL(err, "it lists more than %d devices", PLUGIN_MAX_DEVICES);
        sluice_device_info info = given.info;
        TERMINATE(info.name);
        TERMINATE(info.description);
        TERMINATE(info.variants);
        if (!check_device_name(list, info.name, err))
            return false;
        p->devices[p->device_count] = info;
    }
}

static bool load(plugin_list *list, plugin *p, sluice_error *err) {
    p->library = dlopen(p->path, RTLD_NOW | RTLD_LOCAL);
    if (!p->library) {
        const char *cause = dlerror();
        size_t length = strlen(p->path);
        bool repeats_path = !strncmp(cause, p->path, length) && !strncmp(cause + length, ": ", 2);
        return FAIL(err, "%s", repeats_path ? cause + length + 2 : cause);
    }
    const sluice_backend *(*entry)(void) = dlsym(p->library, "sluice_plugin_entry");
    if (!entry)
        return FAIL(err, "it does not export sluice_plugin_entry, so it is not a sluice plugin");
    p->backend = entry();
    return check_table(p->backend, err) && enumerate(list, p, err);
}

static void unload(plugin *p) {
    if (p->library)
        dlclose(p->library);
    p->library = NULL;
    p->backend = NULL;
    p->device_count = 0;
}

bool plugins_skip(plugin_list *list, plugin *p, const char *reason, sluice_error *err) {
    log_line(SLUICE_LOG_DEBUG, "skipped %s: %s", p->path, reason);
    p->skipped = p->skipped ? arena_printf(&list->memory, err, "%s; %s", p->skipped, reason)
                            : arena_text(&list->memory, reason, strlen(reason), err);
    return p->skipped;
}

static bool add(plugin_list *list, const char *path, bool configured, sluice_error *err) {
    plugin **end = &list->first;
    for (; *end; end = &(*end)->next)
        if (!strcmp((*end)->path, path))
            return true;
    plugin *p = arena_alloc(&list->memory, 1, sizeof *p, err);
    if (!p)
        return false;
    p->path = arena_text(&list->memory, path, strlen(path), err);
    p->devices = arena_alloc(&list->memory, PLUGIN_MAX_DEVICES, sizeof *p->devices, err);
    p->configured = configured;
    if (!p->path || !p->devices)
        return false;
    *end = p;
    sluice_error reason;
    if (load(list, p, &reason))
        return true;
    unload(p);
    return configured ? FAIL(err, "cannot load the plugin %s: %s", path, reason.message)
                      : plugins_skip(list, p, reason.message, err);
}

bool plugins_add(plugin_list *list, const char *path, sluice_error *err) {
    char resolved[PATH_MAX];
    if (!realpath(path, resolved))
        return FAIL_ERRNO(err, "cannot load the plugin %s", path);
    return add(list, resolved, true, err);
}

static int is_plugin_name(const struct dirent *entry) {
    return !fnmatch("libsluice-*.so", entry->d_name, 0);
}

bool plugins_add_folder(plugin_list *list, const char *folder, sluice_error *err) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_plugin_name, alphasort);
    if (count < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES ||
               FAIL_ERRNO(err, "cannot look for plugins in %s", folder);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        char resolved[PATH_MAX];
        const char *path = ok ? arena_printf(&list->memory, err, "%s/%s", folder, entries[i]->d_name) : NULL;
        ok = path && add(list, realpath(path, resolved) ? resolved : path, false, err);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

/* False where the core is linked into the executable. */
static bool find_library_folder(char folder[PATH_MAX]) {
    static const char marker;
    Dl_info info;
    struct link_map *map;
    if (!dladdr1(&marker, &info, (void **)&map, RTLD_DL_LINKMAP) || !*map->l_name)
        return false;
    /* The name may be relative to an earlier working directory; the origin never is. */
    void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return false;
    bool found = !dlinfo(library, RTLD_DI_ORIGIN, folder);
    dlclose(library);
    return found;
}

bool plugins_add_installed(plugin_list *list, sluice_error *err) {
    char path[PATH_MAX];
    if (find_library_folder(path)) {
        const char *inner = arena_printf(&list->memory, err, "%s/sluice", path);
        if (!inner || !plugins_add_folder(list, path, err) || !plugins_add_folder(list, inner, err))
            return false;
    }
    return !realpath("/proc/self/exe", path) || plugins_add_folder(list, dirname(path), err);
}

void plugins_free(plugin_list *list) {
    for (plugin *p = list->first; p; p = p->next)
        unload(p);
    arena_free(&list->memory);
    list->first = NULL;
}
