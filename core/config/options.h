/* The option table's rows, and how a value reaches a configuration. */
#ifndef SLUICE_CONFIG_OPTIONS_H
#define SLUICE_CONFIG_OPTIONS_H

#include "config/config.h"

/* The section of options that any device may have. */
#define DEVICE_SECTION "device NAME"

typedef struct setting setting;

/* One value on its way into a configuration. */
typedef struct {
    sluice_config *config;
    const setting *setting;
    const char *value;  /* lives as long as the configuration; a setter may put a tidier one here */
    const char *device; /* for DEVICE_SECTION */
    const char *origin; /* "FILE:LINE" or the flag */
    const char *file;   /* the INI file, or NULL for a flag */
} assignment;

typedef bool setter(assignment *a, sluice_error *err);

struct setting {
    sluice_option option;
    setter *set;
    size_t field; /* its offset in sluice_config; 0 if the value is only checked and kept as text */
    double least, most;
    const char *choices[4]; /* the values that we can honour */
    const char *refusal;    /* why not the others */
    bool makes_rules;       /* the rules stand for it in a written file */
};

/* What sluice_config_get and the INI writer know. */
typedef struct given_value {
    struct given_value *older;
    const setting *setting;
    const char *device;
    const char *text;
} given_value;

/* The rows in turn, and NULL after the last. */
const setting *setting_at(size_t index);
/* By any long flag without its dashes. */
const setting *setting_named(const char *name);
/* The name most like `typed` among the keys of `section`, or among all if that is NULL. */
const char *setting_nearest(const char *typed, const char *section);

/* Checks and stores a value. The error names neither the option nor the origin. */
bool config_assign(assignment a, sluice_error *err);
/* The newest value, or NULL. `device` is NULL outside DEVICE_SECTION. */
const char *config_given(const sluice_config *config, const setting *s, const char *device);
/* Finds or adds the settings of a device. */
device_settings *config_device(sluice_config *config, const char *name, const char *origin,
                               sluice_error *err);

setter set_switch, set_opposite, set_integer, set_count, set_real, set_seed, set_text, set_names, set_choice,
    set_json, set_path, set_repository, set_plugin, set_memory, set_kernels, set_expert_cache, set_weights,
    set_host_experts, set_cache_type, set_cache_types, set_size, set_draft_kinds, refuse;

#endif
