/* Finding plugin files, loading them and listing their devices. */
#ifndef SLUICE_DEVICE_PLUGINS_H
#define SLUICE_DEVICE_PLUGINS_H

#include "base/arena.h"
#include "sluice_plugin.h"

enum { PLUGIN_MAX_DEVICES = 64 };

typedef struct plugin {
    struct plugin *next;
    const char *path; /* absolute, without links */
    bool configured;
    const char *skipped; /* why it, or one of its devices, cannot be used; NULL if all can */
    void *library;
    const sluice_backend *backend; /* NULL if it did not load */
    sluice_device_info *devices;
    uint32_t device_count;
} plugin;

/* A zeroed list is empty. No two devices in it have the same name. */
typedef struct {
    arena memory;
    plugin *first;
} plugin_list;

/* Adds a configured plugin, which must load. A file that is already in the list is not added again. */
bool plugins_add(plugin_list *list, const char *path, sluice_error *err);
/* Adds the files named libsluice-*.so in a folder, with a reason for each that does not load. */
bool plugins_add_folder(plugin_list *list, const char *folder, sluice_error *err);
/* The same for the library's folder, `sluice` within that, and the executable's folder. */
bool plugins_add_installed(plugin_list *list, sluice_error *err);
void plugins_free(plugin_list *list);

/* Records why a plugin, or one of its devices, is left out. */
bool plugins_skip(plugin_list *list, plugin *p, const char *reason, sluice_error *err);
/* The plugin with a device of this name in any letter case, or NULL. */
const plugin *plugins_find_device(const plugin_list *list, const char *name);

/* What a plugin wrote in a fault, safe to print even if that was nothing or lacked its NUL. */
const char *fault_text(sluice_fault *fault);

#endif
