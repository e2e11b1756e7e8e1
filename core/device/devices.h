/* The plugins that could be loaded and their open devices. */
#ifndef SLUICE_DEVICE_DEVICES_H
#define SLUICE_DEVICE_DEVICES_H

#include "config/config.h"
#include "device/plugins.h"
#include "sluice_extensions.h"

typedef struct {
    sluice_device_info info;
    const char *variant; /* the one in use, or NULL if the device has none */
    const char *plugin_path;
    const sluice_backend *backend;
    void *handle;
    /* Its extensions, each NULL if absent. Without the first it works on host memory. */
    const sluice_memory_table *memory;
    const sluice_queue_table *queues;
    const sluice_replay_table *replay;
    const sluice_timestamp_table *timestamps;
    const sluice_rounding_table *rounding;
    const struct described_device *described; /* its section of the machine file, or NULL */
    uint32_t index;                           /* within its plugin */
    bool asked_for; /* the configuration names it or, naming no device, its plugin */
    bool variant_asked_for;
} device;

/* A device that works, but is used only if it is named. */
typedef struct {
    const sluice_device_info *info;
    const char *reason;
} unused_device;

typedef struct {
    char name[sizeof((sluice_device_info){0}.variants)];
} device_variant;

typedef struct device_set device_set;

/* Loads the plugins beside the library and the configured ones, starts the threads that they share and opens
 * the devices that the configuration allows. A plugin that was named must load; others are skipped with a
 * reason. The CPU device is always open, to take the ops that others decline. Keeps nothing of `config`. */
device_set *devices_open(const sluice_config *config, sluice_error *err);
void devices_close(device_set *set);

/* In order of preference: configured plugins first, the CPU last. */
size_t devices_count(const device_set *set);
const device *devices_at(const device_set *set, size_t index);
/* NULL after the last. */
const unused_device *devices_unused(const device_set *set, size_t index);
/* Every plugin that was found or named, with the reason if it was skipped. */
const plugin_list *devices_plugins(const device_set *set);

/* The threads for prompts (`batch`) or for decoding, defaults resolved. */
int devices_threads(const device_set *set, bool batch);
/* Makes the following ops use that many. Returns the earlier choice, which at first is true. */
bool devices_use_threads(device_set *set, bool batch);

/* The host's memory that a plan may use: what is available now, or what a described machine has. */
uint64_t devices_host_memory(const device_set *set);
/* Fails if a device is only described in a machine file. */
bool devices_check_runnable(const device_set *set, sluice_error *err);

/* As sluice_host's parallel_for. */
void devices_parallel_for(const device_set *set, size_t count, sluice_task *task, void *argument);

/* The device's variants in turn, best first. False after the last. */
bool device_variant_at(const sluice_device_info *info, size_t index, device_variant *out);
/* A second instance of `d`, to be closed before the set is. `variant` must outlive it. */
bool device_open_variant(device_set *set, const device *d, const char *variant, device *out,
                         sluice_error *err);
void device_close(device *d);

bool device_supports(const device *d, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not);
/* The error names the device and the op. */
bool device_run(const device *d, const sluice_op *op, sluice_error *err);
/* Sets the error "the device NAME failed to DOING: FAULT", and returns false. */
bool device_failed(const device *d, const char *doing, sluice_fault *fault, sluice_error *err);
/* For keys of what is remembered about a device. Another version of sluice, plugin file, description or
 * variant has another. NULL if there is none to be had. */
const char *device_fingerprint(arena *memory, const device *d);

#endif
