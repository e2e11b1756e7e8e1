/* The settings, as the core reads them. The option table says how each is written. */
#ifndef SLUICE_CONFIG_CONFIG_H
#define SLUICE_CONFIG_CONFIG_H

#include "config/rules.h"
#include "sluice_service.h"

typedef enum { CACHE_AUTO, CACHE_OFF, CACHE_SIZED } cache_setting;

enum { DRAFT_NGRAMS = 1, DRAFT_MODEL = 2 };

/* A [device NAME] section. The planner refuses one whose device is not there. */
typedef struct {
    const char *name;    /* in lower case */
    const char *origin;  /* "FILE:LINE" or the flag, to start an error with */
    const char *kernels; /* its variant; NULL: the best */
    uint64_t memory;     /* all that we may take there; 0: automatic */
    cache_setting expert_cache;
    uint64_t expert_cache_bytes;
    bool maps_weights;
} device_settings;

struct sluice_config {
    arena memory;

    const char *model;   /* NULL until set, as are the other strings */
    int32_t context;     /* 0: the model's own, or as much as fits in memory */
    int32_t parallel;    /* sequences */
    int32_t chunk;       /* tokens in one pass over the weights; 0: automatic. Read it with config_chunk. */
    int32_t chunk_limit; /* 0: none */
    uint32_t key_format, value_format; /* of the KV cache */
    bool mlock;
    bool no_mmap;
    double
        streamed_share; /* of the experts in host memory that a prompt sends to the GPU; negative: the best */

    const char *devices; /* names between commas; NULL: all */
    const char *machine; /* a file that describes the devices; NULL: the real ones */
    const char **plugins;
    size_t plugin_count;
    int32_t threads;       /* 0: automatic */
    int32_t threads_batch; /* 0: as threads */
    const char *isa;       /* the CPU device's variant; NULL: the best */
    device_settings *device_settings;
    size_t device_settings_count;

    placement_rule *rules; /* a later one overrides an earlier one */
    size_t rule_count;

    const char *chat_template_file;
    const char *chat_template_kwargs; /* a JSON object */
    sluice_sampling sampling;

    uint32_t draft_kinds; /* of DRAFT_... */
    int32_t most_drafted;
    const char *draft_model;
    const char *draft_devices; /* NULL: as `devices` */
    uint64_t host_taken;       /* no setting: the host memory that a draft model's plan has claimed */

    uint64_t state_memory; /* for a service's conversations, outside the KV cache; 0: automatic */
    uint64_t store_size;   /* for them on disk; 0: automatic */
    bool no_store;

    struct given_value *given; /* the values as text, newest first */
};

/* The tokens in one pass over the weights, given the engine's own choice. */
static inline int32_t config_chunk(const sluice_config *config, int32_t automatic) {
    int32_t chunk = config->chunk ? config->chunk : automatic;
    return config->chunk_limit ? MIN(chunk, config->chunk_limit) : chunk;
}

#endif
