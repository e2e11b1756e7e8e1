/* The plugin's table: devices sim0, sim1 and so on. */
#include "simulated.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    settings s;
    if (index >= settings_device_count() || !settings_read(index, &s, fault))
        return false;
    info->kind = SLUICE_DEVICE_GPU;
    snprintf(info->name, sizeof info->name, "sim%u", index);
    /* Cached rates are found by the description, so it has all that changes them. */
    snprintf(info->description, sizeof info->description, "simulated (link %g, delay %g, without %s %s)",
             s.link_bytes_per_second, s.longest_delay, s.missing, s.declined);
    if (s.description)
        snprintf(info->description, sizeof info->description, "%s", s.description);
    return true;
}

static void close_device(void *device) {
    simulated *sim = device;
    queues_stop(sim);
    release_leaked_blocks(sim);
    counters_write(sim);
    counters_reset(&sim->counted);
    ops_close(sim);
    free(sim);
}

static void *open_device(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    (void)variant;
    simulated *sim = malloc(sizeof *sim);
    if (!sim) {
        refuse(fault, "out of host memory");
        return NULL;
    }
    *sim = (simulated){.memory_table = simulated_memory,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    snprintf(sim->name, sizeof sim->name, "sim%u", index);
    if (!settings_read(index, &sim->settings, fault) || !leave(sim, enter(sim, "open", fault)) ||
        !ops_open(sim, host, fault) || !queues_start(sim, fault)) {
        close_device(sim);
        return NULL;
    }
    if (sim->settings.import == IMPORT_ABSENT)
        sim->memory_table.import = NULL;
    return sim;
}

static const void *extension(void *device, const char *name, uint32_t version) {
    simulated *sim = device;
    const char *missing = sim->settings.missing;
    if (version != 1 || settings_list_has(missing, name) || settings_list_has(missing, SLUICE_MEMORY))
        return NULL;
    if (!strcmp(name, SLUICE_MEMORY))
        return &sim->memory_table;
    if (settings_list_has(missing, SLUICE_QUEUEING))
        return NULL;
    if (!strcmp(name, SLUICE_QUEUEING))
        return &simulated_queues;
    if (!strcmp(name, SLUICE_REPLAY))
        return &simulated_replay;
    return strcmp(name, SLUICE_TIMESTAMPS) ? NULL : &simulated_timestamps;
}

const sluice_backend *sluice_plugin_entry(void) {
    static const sluice_backend backend = {.size = sizeof backend,
                                           .abi_major = SLUICE_ABI_MAJOR,
                                           .abi_minor = SLUICE_ABI_MINOR,
                                           .name = "simulated",
                                           .enumerate = enumerate,
                                           .open = open_device,
                                           .close = close_device,
                                           .supports = ops_supports,
                                           .run = ops_run,
                                           .extension = extension};
    return &backend;
}
