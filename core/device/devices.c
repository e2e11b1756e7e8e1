/* Opens the devices that the configuration allows, and gives them the host's threads, log and decoders. */
#include "device/devices.h"

#include "base/log.h"
#include "base/machine.h"
#include "base/memo.h"
#include "base/pool.h"
#include "device/described.h"
#include "device/extensions.h"
#include "formats/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CPU "cpu"

struct device_set {
    sluice_host host; /* first, so that the host's functions can find the set */
    pool *workers;
    int threads[2]; /* for decoding, and for batches */
    bool batch;
    plugin_list plugins;        /* its arena serves the set too */
    described_machine *machine; /* NULL for the real one */
    device *devices;
    unused_device *unused;
    size_t count, unused_count;
};

static void host_log(const sluice_host *host, int level, const char *line) {
    (void)host;
    log_line((sluice_log_level)MAX(SLUICE_LOG_DEBUG, MIN(level, SLUICE_LOG_WARNING)), "%s", line);
}

void devices_parallel_for(const device_set *set, size_t count, sluice_task *task, void *argument) {
    pool_for(set->workers, count, task, argument);
}

static void host_parallel_for(const sluice_host *host, size_t count, sluice_task *task, void *argument) {
    devices_parallel_for((const device_set *)host, count, task, argument);
}

static size_t host_recall(const sluice_host *host, const char *key, void *data, size_t capacity) {
    (void)host;
    return memo_recall(key, data, capacity);
}

static void host_remember(const sluice_host *host, const char *key, const void *data, size_t size) {
    (void)host;
    memo_remember(key, data, size);
}

static bool start_host(device_set *set, const sluice_config *config, sluice_error *err) {
    int cores = set->machine ? machine_file_device(set->machine, CPU)->cores : 0;
    set->threads[false] = config->threads > 0 ? config->threads : cores ? cores : machine_default_threads();
    set->threads[true] = config->threads_batch > 0 ? config->threads_batch : set->threads[false];
    int most = MAX(set->threads[false], set->threads[true]);
    set->host = (sluice_host){.size = sizeof set->host,
                              .threads = (uint32_t)most,
                              .log = host_log,
                              .parallel_for = host_parallel_for,
                              .decode_row = format_decode_row,
                              .recall = host_recall,
                              .remember = host_remember};
    set->workers = pool_new(most, err);
    if (set->workers)
        devices_use_threads(set, true);
    return set->workers;
}

/* The names in a list between commas or spaces, in turn; a longer one is cut to fit. */
static bool name_at(const char *list, size_t index, char *name, size_t size) {
    for (;; index--) {
        list += strspn(list, ", \t");
        size_t length = strcspn(list, ", \t");
        if (!length || !index)
            return snprintf(name, size, "%.*s", (int)length, list) > 0;
        list += length;
    }
}

static bool lists(const char *list, const char *wanted) {
    char name[128];
    for (size_t i = 0; name_at(list, i, name, sizeof name); i++)
        if (!strcasecmp(name, wanted))
            return true;
    return false;
}

bool device_variant_at(const sluice_device_info *info, size_t index, device_variant *out) {
    return name_at(info->variants, index, out->name, sizeof out->name);
}

/* Ends a message with the devices that exist and why others do not. Returns false. */
static bool explain_missing(const plugin_list *plugins, sluice_error *err) {
    const char *separator = "; the devices are ";
    for (const plugin *p = plugins->first; p; p = p->next)
        for (uint32_t i = 0; i < p->device_count; i++, separator = ", ")
            error_set(err, "%s%s%s", err->message, separator, p->devices[i].name);
    for (const plugin *p = plugins->first; p; p = p->next)
        if (p->skipped)
            error_set(err, "%s; %s was skipped: %s", err->message, p->path, p->skipped);
    if (plugins->first && !plugins->first->next)
        error_set(err, "%s; no other backend is built or installed, see docs/install.md", err->message);
    return false;
}

static bool require_device(const plugin_list *plugins, const char *name, sluice_error *err) {
    if (plugins_find_device(plugins, name))
        return true;
    error_set(err, "there is no device named %s", name);
    return explain_missing(plugins, err);
}

static bool add_described(device_set *set, const char *path, sluice_error *err) {
    set->machine = arena_alloc(&set->plugins.memory, 1, sizeof *set->machine, err);
    return set->machine && machine_file_read(path, set->machine, err) &&
           described_add(&set->plugins, path, set->machine, err);
}

static bool load_plugins(device_set *set, const sluice_config *config, sluice_error *err) {
    plugin_list *plugins = &set->plugins;
    for (size_t i = 0; i < config->plugin_count; i++)
        if (!plugins_add(plugins, config->plugins[i], err))
            return false;
    if (config->machine ? !add_described(set, config->machine, err) : !plugins_add_installed(plugins, err))
        return false;
    if (!plugins_find_device(plugins, CPU)) {
        error_set(err, "there is no CPU backend: a working libsluice-cpu.so must lie beside libsluice");
        return explain_missing(plugins, err);
    }
    char name[128];
    for (size_t i = 0; config->devices && name_at(config->devices, i, name, sizeof name); i++)
        if (!require_device(plugins, name, err))
            return false;
    for (size_t i = 0; i < config->device_settings_count; i++) {
        const device_settings *settings = &config->device_settings[i];
        if (settings->kernels && !require_device(plugins, settings->name, err))
            return FAIL_WITHIN(err, "%s", settings->origin);
    }
    return true;
}

static bool is_cpu(const sluice_device_info *info) {
    return !strcasecmp(info->name, CPU);
}

static const device_settings *settings_of(const sluice_config *config, const char *name) {
    for (size_t i = 0; i < config->device_settings_count; i++)
        if (!strcasecmp(config->device_settings[i].name, name))
            return &config->device_settings[i];
    return NULL;
}

static bool choose_variant(device_set *set, const sluice_config *config, device *d, sluice_error *err) {
    const device_settings *settings = settings_of(config, d->info.name);
    if (d->backend == &described_backend)
        return true;
    bool by_isa = is_cpu(&d->info) && config->isa;
    const char *wanted = by_isa ? config->isa : settings ? settings->kernels : NULL;
    d->variant_asked_for = wanted;
    device_variant variant;
    for (size_t i = 0; device_variant_at(&d->info, i, &variant); i++)
        if (!wanted || !strcasecmp(variant.name, wanted)) {
            d->variant = arena_text(&set->plugins.memory, variant.name, strlen(variant.name), err);
            return d->variant;
        }
    return !wanted || FAIL(err, "there are no %s kernels that run on %s; %s can be: %s", wanted,
                           by_isa ? "this CPU" : d->info.name, by_isa ? "isa" : "kernels",
                           *d->info.variants ? d->info.variants : "left unset");
}

bool device_open_variant(device_set *set, const device *d, const char *variant, device *out,
                         sluice_error *err) {
    sluice_fault fault = {0};
    *out = *d;
    out->variant = variant;
    if (d->backend == &described_backend)
        return described_open(out);
    out->handle = d->backend->open(&set->host, d->index, variant, &fault);
    if (!out->handle)
        error_set(err, "%s", fault_text(&fault));
    else if (!extensions_find(out, err))
        device_close(out);
    return out->handle || FAIL_WITHIN(err, "cannot open the device %s", d->info.name);
}

void device_close(device *d) {
    if (d->handle)
        d->backend->close(d->handle);
    d->handle = NULL;
}

/* In the list of devices, a section or a rule. */
static bool is_named(const sluice_config *config, const char *name) {
    bool named = (config->devices && lists(config->devices, name)) || settings_of(config, name);
    for (size_t i = 0; i < config->rule_count; i++)
        named |= !strcasecmp(config->rules[i].device, name);
    return named;
}

static const device *find_twin(const device_set *set, const sluice_device_info *info) {
    static const uint8_t unknown[sizeof info->identity];
    for (size_t i = 0; i < set->count && memcmp(info->identity, unknown, sizeof unknown) != 0; i++)
        if (!memcmp(set->devices[i].info.identity, info->identity, sizeof unknown))
            return &set->devices[i];
    return NULL;
}

static bool leave_unused(device_set *set, const sluice_device_info *info, const device *twin,
                         sluice_error *err) {
    const char *reason =
        twin ? arena_printf(&set->plugins.memory, err, "it is the same hardware as %s", twin->info.name)
             : "it is not worth using unasked";
    set->unused[set->unused_count++] = (unused_device){info, reason};
    return reason;
}

static bool open_device(device_set *set, const sluice_config *config, plugin *p, uint32_t index,
                        sluice_error *err) {
    device d = {.info = p->devices[index], .plugin_path = p->path, .backend = p->backend, .index = index};
    bool cpu = is_cpu(&d.info);
    d.described = set->machine ? machine_file_device(set->machine, d.info.name) : NULL;
    d.asked_for = config->devices ? lists(config->devices, d.info.name) : p->configured && !d.described;
    if (config->devices && !d.asked_for && !cpu)
        return true;
    const device *twin = find_twin(set, &d.info);
    if (!cpu && (twin || d.info.only_if_named) && !is_named(config, d.info.name))
        return leave_unused(set, &p->devices[index], twin, err);
    if (!choose_variant(set, config, &d, err))
        return false;
    if (!device_open_variant(set, &d, d.variant, &set->devices[set->count], err))
        return !d.asked_for && !cpu && plugins_skip(&set->plugins, p, err->message, err);
    set->count++;
    return true;
}

/* Either the CPU or all the others. */
static bool open_devices(device_set *set, const sluice_config *config, bool cpu, sluice_error *err) {
    for (plugin *p = set->plugins.first; p; p = p->next)
        for (uint32_t i = 0; i < p->device_count; i++)
            if (is_cpu(&p->devices[i]) == cpu && !open_device(set, config, p, i, err))
                return false;
    return true;
}

static bool make_room(device_set *set, sluice_error *err) {
    size_t count = 0;
    for (const plugin *p = set->plugins.first; p; p = p->next)
        count += p->device_count;
    set->devices = arena_alloc(&set->plugins.memory, count, sizeof *set->devices, err);
    set->unused = arena_alloc(&set->plugins.memory, count, sizeof *set->unused, err);
    return set->devices && set->unused;
}

device_set *devices_open(const sluice_config *config, sluice_error *err) {
    device_set *set = allocate(1, sizeof *set, err);
    if (set && load_plugins(set, config, err) && make_room(set, err) && start_host(set, config, err) &&
        open_devices(set, config, false, err) && open_devices(set, config, true, err))
        return set;
    devices_close(set);
    return NULL;
}

void devices_close(device_set *set) {
    if (!set)
        return;
    while (set->devices && set->count)
        device_close(&set->devices[--set->count]);
    pool_free(set->workers);
    plugins_free(&set->plugins);
    free(set);
}

size_t devices_count(const device_set *set) {
    return set->count;
}

const device *devices_at(const device_set *set, size_t index) {
    return &set->devices[index];
}

const unused_device *devices_unused(const device_set *set, size_t index) {
    return index < set->unused_count ? &set->unused[index] : NULL;
}

const plugin_list *devices_plugins(const device_set *set) {
    return &set->plugins;
}

int devices_threads(const device_set *set, bool batch) {
    return set->threads[batch];
}

uint64_t devices_host_memory(const device_set *set) {
    return set->machine ? machine_file_device(set->machine, CPU)->memory.free_bytes
                        : machine_available_memory();
}

bool devices_check_runnable(const device_set *set, sluice_error *err) {
    for (const device *d = set->devices; d < set->devices + set->count; d++)
        if (d->backend == &described_backend)
            return FAIL(
                err,
                "%s only describes the device %s, which serves `sluice plan` but cannot run anything; "
                "leave the setting machine out",
                d->plugin_path, d->info.name);
    return true;
}

bool devices_use_threads(device_set *set, bool batch) {
    bool earlier = set->batch;
    set->batch = batch;
    pool_limit(set->workers, set->threads[batch]);
    return earlier;
}
