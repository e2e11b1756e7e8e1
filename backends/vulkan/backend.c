/* The Vulkan backend's plugin table. */
#include "encoder.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Starting Vulkan is slow, so the devices are listed once. */
static struct {
    sluice_device_info infos[MOST_ADAPTERS];
    uint32_t count;
    sluice_fault fault;
} listed;

static void list_devices(void) {
    VkInstance instance = VK_NULL_HANDLE;
    adapter *adapters = allocate_host(MOST_ADAPTERS, sizeof *adapters, &listed.fault);
    if (adapters && adapters_find(&instance, adapters, &listed.count, &listed.fault))
        for (uint32_t i = 0; i < listed.count; i++)
            listed.infos[i] = adapters[i].info;
    vkDestroyInstance(instance, NULL);
    free(adapters);
}

static bool enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_devices);
    if (index >= listed.count)
        return FAIL(fault, "%s", listed.fault.message);
    *info = listed.infos[index];
    return true;
}

static void close_device(void *device) {
    gpu *g = device;
    if (g->device) {
        queues_close(g);
        pipelines_close(g);
        if (g->constants)
            memory_table.release(g, g->constants);
        vkDestroyDevice(g->device, NULL);
    }
    vkDestroyInstance(g->instance, NULL);
    free(g);
}

static bool find_adapter(gpu *g, uint32_t index, sluice_fault *fault) {
    uint32_t count;
    adapter *adapters = allocate_host(MOST_ADAPTERS, sizeof *adapters, fault);
    bool found = adapters && adapters_find(&g->instance, adapters, &count, fault) &&
                 (index < count || FAIL(fault, "the device is no longer there"));
    if (found)
        g->adapter = adapters[index];
    free(adapters);
    return found &&
           (!g->adapter.lacks || FAIL(fault, "it lacks %s; a newer driver may help", g->adapter.lacks));
}

static bool choose_variant(gpu *g, const char *variant, sluice_fault *fault) {
    const char *name = variant ? variant : g->adapter.info.variants;
    size_t length = strcspn(name, ",");
    g->matrices = g->adapter.matrices.m && length == strlen("matrix") && !strncmp(name, "matrix", length);
    g->dot = g->matrices || (length == strlen("dot") && !strncmp(name, "dot", length));
    return g->dot || !variant || !strcmp(variant, "plain") ||
           FAIL(fault, "its kernels are %s", g->adapter.info.variants);
}

static void *open_device(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    gpu *g = allocate_host(1, sizeof *g, fault);
    if (!g)
        return NULL;
    g->host = host;
    if (find_adapter(g, index, fault) && choose_variant(g, variant, fault) && queues_open(g, fault) &&
        pipelines_open(g, fault))
        return g;
    close_device(g);
    return NULL;
}

static const void *extension(void *device, const char *name, uint32_t version) {
    const gpu *g = device;
    if (version != 1)
        return NULL;
    if (!strcmp(name, SLUICE_MEMORY))
        return &memory_table;
    if (!strcmp(name, SLUICE_QUEUEING))
        return &queue_table;
    if (!strcmp(name, SLUICE_REPLAY))
        return &replay_table;
    return g->timed && !strcmp(name, SLUICE_TIMESTAMPS) ? &timestamp_table : NULL;
}

const sluice_backend *sluice_plugin_entry(void) {
    static const sluice_backend backend = {.size = sizeof backend,
                                           .abi_major = SLUICE_ABI_MAJOR,
                                           .abi_minor = SLUICE_ABI_MINOR,
                                           .name = "vulkan",
                                           .enumerate = enumerate,
                                           .open = open_device,
                                           .close = close_device,
                                           .supports = encoder_supports,
                                           .run = encoder_run,
                                           .extension = extension};
    return &backend;
}
