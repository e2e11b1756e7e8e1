/* The settings, as the core reads them. The option table says how each is written. */
#ifndef SLUICE_CONFIG_CONFIG_H
#define SLUICE_CONFIG_CONFIG_H

#include "base/arena.h"

struct sluice_config {
    arena memory;

    const char *model; /* NULL until set, as are the other strings */
    int32_t context;   /* 0: the model's own, or as much as fits in memory */
    int32_t parallel;  /* sequences */
    int32_t chunk;     /* tokens in one pass over the weights; 0: automatic */
    bool mlock;
    bool no_mmap;

    const char *devices; /* names between commas; NULL: all */
    const char **plugins;
    size_t plugin_count;
    int32_t threads;       /* 0: automatic */
    int32_t threads_batch; /* 0: as threads */
    const char *isa;       /* the CPU device's variant; NULL: the best */

    const char *chat_template_file;
    const char *chat_template_kwargs; /* a JSON object */
};

#endif
