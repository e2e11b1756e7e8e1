/* The files of a repository or folder, and which of them make up a model. All memory is the arena's. */
#ifndef SLUICE_SOURCE_HUB_FILES_H
#define SLUICE_SOURCE_HUB_FILES_H

#include "base/arena.h"

typedef struct {
    const char *path; /* relative */
    uint64_t size;
    const char *hash; /* NULL where it is unknown */
} hub_file;

typedef struct {
    hub_file *at;
    size_t count, capacity;
} hub_files;

bool hub_files_add(arena *a, hub_files *list, hub_file file, sluice_error *err);
/* These two match an extended glob against the files outside subfolders. */
bool hub_files_has(const hub_files *list, const char *pattern);
bool hub_files_take(arena *a, const hub_files *list, const char *pattern, hub_files *out, sluice_error *err);
/* Adds the files of a folder in order of name, going `depth` levels of subfolders down. */
bool hub_files_scan(arena *a, const char *folder, int depth, hub_files *list, sluice_error *err);

typedef struct {
    const char *quant; /* a label such as Q4_K_M, a GGUF file's name, or NULL */
    bool safetensors;  /* a GGUF file will not do */
    bool no_default;   /* with no `quant`, several GGUF models are an error */
} hub_wish;

typedef struct {
    hub_files files;  /* the shards in order, or config.json and then the other inputs of a conversion */
    const char *type; /* to convert to; NULL for a GGUF model */
    bool best;        /* no longer list of files could have held a better match */
} hub_choice;

bool hub_choose(arena *a, const hub_files *list, const hub_wish *wish, hub_choice *out, sluice_error *err);

#endif
