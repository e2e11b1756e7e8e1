/* Folders and small files in caches. Returned text lives in the arena. */
#ifndef SLUICE_BASE_PATHS_H
#define SLUICE_BASE_PATHS_H

#include "base/arena.h"

/* An environment variable, or NULL if it is unset or empty. */
const char *paths_setting(const char *variable);
/* The path in `variable`, with a leading ~/ expanded; if that is not set, PARENT/NAME. */
const char *paths_from_setting(arena *a, const char *variable, const char *parent, const char *name,
                               sluice_error *err);
/* $XDG_CACHE_HOME, or ~/.cache. */
const char *paths_user_cache(arena *a, sluice_error *err);
/* sluice/NAME under that. Nothing is created. */
const char *paths_cache(arena *a, const char *name, sluice_error *err);

/* What follows the last slash. */
const char *paths_name(const char *path);
/* Creates every missing folder before the last slash. */
bool paths_make_parents(const char *path, sluice_error *err);
/* Writes a small file, and its folders. Readers see the old text or the new, never a part. */
bool paths_replace(const char *path, const char *text, sluice_error *err);
/* Waits until no other process holds the lock file. `job` says what such a process would be doing.
 * Returns a descriptor to close, or -1. */
int paths_lock(const char *path, const char *job, sluice_error *err);

#endif
