/* The replay extension: a recording is a command buffer. */
#include "encoder.h"

#include <stdlib.h>

typedef struct {
    VkCommandPool pool;
    VkCommandBuffer commands;
    uint32_t steps;
} recording;

static void forget(void *device, void *handle) {
    const gpu *g = device;
    recording *r = handle;
    if (*g->failure.message)
        vkDeviceWaitIdle(g->device);
    vkDestroyCommandPool(g->device, r->pool, NULL);
    free(r);
}

static bool fill(gpu *g, recording *r, const sluice_op *ops, size_t count, sluice_fault *fault) {
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = g->families[SLUICE_QUEUE_COMPUTE]};
    if (!CREATE(CommandPool, g->device, &pool, &r->pool, "make a command pool", fault))
        return false;
    VkCommandBufferAllocateInfo one = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                       .commandPool = r->pool,
                                       .commandBufferCount = 1};
    command_list list;
    if (!succeeded(vkAllocateCommandBuffers(g->device, &one, &r->commands), "make a command buffer", fault) ||
        !commands_begin(&list, r->commands, true, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, fault))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!encoder_record(g, &list, &ops[i], fault))
            return false;
    r->steps = list.steps;
    return commands_end(&list, fault);
}

static void *record(void *device, const sluice_op *ops, size_t count, sluice_fault *fault) {
    /* Start-up is nearly over, and a server may never be closed. */
    pipelines_save(device);
    recording *r = allocate_host(1, sizeof *r, fault);
    if (r && !fill(device, r, ops, count, fault)) {
        forget(device, r);
        return NULL;
    }
    return r;
}

static bool replay(void *device, void *handle, sluice_fault *fault) {
    const recording *r = handle;
    return queue_recorded(device, r->commands, r->steps, fault);
}

const sluice_replay_table replay_table = {sizeof replay_table, record, replay, forget};
