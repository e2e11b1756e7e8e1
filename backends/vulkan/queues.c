/* The queues and timestamps extensions. Work gathers in a ring of command buffers, and is submitted in
 * batches: at a signal, or once there is enough to keep the device busy. Each queue has two timeline
 * semaphores, which count its tickets and its batches. */
#include "gpu.h"

#include <stdlib.h>
#include <time.h>

enum {
    RING = 128,
    MOST_WAITING = 16,
    ENOUGH_STEPS = 48,
    QUERIES = 2 * SLUICE_TIMED_TICKETS,
    MOST_FAMILIES = 16
};
/* Waking a sleeping thread takes about as long as a layer of a decode step. */
static const double SPIN_SECONDS = 0.02;

struct gpu_queue {
    VkQueue queue;
    VkCommandPool pool;
    VkSemaphore tickets, batches;
    VkQueryPool times;
    uint64_t time_mask;
    uint64_t last_ticket, last_batch;
    uint64_t awaited; /* the ticket of the other queue that the next batch waits for, or 0 */

    VkCommandBuffer ring[RING];
    uint64_t ring_batches[RING]; /* in which each was last submitted */
    size_t next;
    command_list list; /* its `commands` are null unless it is being filled */
    VkCommandBufferSubmitInfo waiting[MOST_WAITING];
    uint32_t waiting_count, waiting_steps;
};

/* Opening. */

/* The first that has `wanted` and none of `unwanted`, or `otherwise`. */
static uint32_t find_family(const VkQueueFamilyProperties *families, uint32_t count, VkQueueFlags wanted,
                            VkQueueFlags unwanted, uint32_t otherwise) {
    for (uint32_t i = 0; i < count; i++)
        if ((families[i].queueFlags & (wanted | unwanted)) == wanted)
            return i;
    return otherwise;
}

static bool make_timeline(const gpu *g, VkSemaphore *semaphore, sluice_fault *fault) {
    VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo create = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
    return CREATE(Semaphore, g->device, &create, semaphore, "make a semaphore", fault);
}

static bool open_queue(gpu *g, sluice_queue which, uint32_t index, uint32_t time_bits, sluice_fault *fault) {
    gpu_queue *q = g->queues[which] = allocate_host(1, sizeof *q, fault);
    if (!q)
        return false;
    vkGetDeviceQueue(g->device, g->families[which], index, &q->queue);
    q->time_mask = time_bits < 64 ? (UINT64_C(1) << time_bits) - 1 : UINT64_MAX;
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = g->families[which]};
    VkQueryPoolCreateInfo times = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = QUERIES};
    if (!make_timeline(g, &q->tickets, fault) || !make_timeline(g, &q->batches, fault) ||
        !CREATE(QueryPool, g->device, &times, &q->times, "make timestamps", fault) ||
        !CREATE(CommandPool, g->device, &pool, &q->pool, "make a command pool", fault))
        return false;
    VkCommandBufferAllocateInfo ring = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = q->pool,
                                        .commandBufferCount = RING};
    return succeeded(vkAllocateCommandBuffers(g->device, &ring, q->ring), "make command buffers", fault);
}

/* Ops go to a family without graphics if there is one, where they do not hold up the desktop. Uploads go to
 * the copy engine, or else to a second queue of that family, or else to the same queue. */
bool queues_open(gpu *g, sluice_fault *fault) {
    const VkQueueFlags graphics = VK_QUEUE_GRAPHICS_BIT, computing = VK_QUEUE_COMPUTE_BIT;
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES;
    vkGetPhysicalDeviceQueueFamilyProperties(g->adapter.physical, &count, families);
    uint32_t compute =
        find_family(families, count, computing, graphics, find_family(families, count, computing, 0, 0));
    uint32_t transfer = find_family(families, count, VK_QUEUE_TRANSFER_BIT, graphics | computing, compute);
    uint32_t second = transfer == compute && families[compute].queueCount > 1;
    g->families[SLUICE_QUEUE_COMPUTE] = compute;
    g->families[SLUICE_QUEUE_TRANSFER] = transfer;
    g->timed = families[compute].timestampValidBits && families[transfer].timestampValidBits;

    const float priorities[] = {1, 1};
    VkDeviceQueueCreateInfo queues[SLUICE_QUEUES];
    for (size_t i = 0; i < SLUICE_QUEUES; i++)
        queues[i] = (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                              .queueFamilyIndex = g->families[i],
                                              .queueCount = 1 + second,
                                              .pQueuePriorities = priorities};
    uint32_t time_bits = MIN(families[compute].timestampValidBits, families[transfer].timestampValidBits);
    return adapter_create_device(&g->adapter, g->matrices, queues, transfer == compute ? 1 : 2, &g->device,
                                 fault) &&
           open_queue(g, SLUICE_QUEUE_COMPUTE, 0, time_bits, fault) &&
           open_queue(g, SLUICE_QUEUE_TRANSFER, second, time_bits, fault);
}

void queues_close(gpu *g) {
    vkDeviceWaitIdle(g->device); /* a lost device is as idle as it will be */
    for (size_t i = 0; i < SLUICE_QUEUES && g->queues[i]; i++) {
        gpu_queue *q = g->queues[i];
        vkDestroyCommandPool(g->device, q->pool, NULL);
        vkDestroyQueryPool(g->device, q->times, NULL);
        vkDestroySemaphore(g->device, q->tickets, NULL);
        vkDestroySemaphore(g->device, q->batches, NULL);
        free(q);
    }
}

/* Running. The functions without a fault leave theirs in g->failure. */

static bool healthy(const gpu *g, sluice_fault *fault) {
    return !*g->failure.message || FAIL(fault, "%s", g->failure.message);
}

static bool await(gpu *g, VkSemaphore semaphore, uint64_t value) {
    VkSemaphoreWaitInfo wait = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores = &semaphore,
                                .pValues = &value};
    return !value ||
           succeeded(vkWaitSemaphores(g->device, &wait, UINT64_MAX), "wait for the device", &g->failure);
}

static void add_waiting(gpu_queue *q, VkCommandBuffer commands, uint32_t steps) {
    q->waiting[q->waiting_count++] = (VkCommandBufferSubmitInfo){
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO, .commandBuffer = commands};
    q->waiting_steps += steps;
}

static bool end_list(gpu *g, gpu_queue *q) {
    if (!q->list.commands)
        return true;
    add_waiting(q, q->list.commands, q->list.steps);
    bool ok = commands_end(&q->list, &g->failure);
    q->list.commands = VK_NULL_HANDLE;
    q->list.steps = 0;
    return ok;
}

static VkSemaphoreSubmitInfo point(VkSemaphore semaphore, uint64_t value) {
    return (VkSemaphoreSubmitInfo){.sType = VK_STRUCTURE_TYPE_SEMAPHORE_SUBMIT_INFO,
                                   .semaphore = semaphore,
                                   .value = value,
                                   .stageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT};
}

static bool submit(gpu *g, sluice_queue which, bool with_ticket) {
    gpu_queue *q = g->queues[which];
    if (!end_list(g, q))
        return false;
    if (!q->waiting_count && !with_ticket)
        return true;
    q->last_ticket += with_ticket;
    VkSemaphoreSubmitInfo before = point(g->queues[!which]->tickets, q->awaited);
    VkSemaphoreSubmitInfo after[] = {point(q->batches, ++q->last_batch), point(q->tickets, q->last_ticket)};
    VkSubmitInfo2 batch = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO_2,
                           .waitSemaphoreInfoCount = q->awaited != 0,
                           .pWaitSemaphoreInfos = &before,
                           .commandBufferInfoCount = q->waiting_count,
                           .pCommandBufferInfos = q->waiting,
                           .signalSemaphoreInfoCount = 1 + with_ticket,
                           .pSignalSemaphoreInfos = after};
    q->awaited = q->waiting_count = q->waiting_steps = 0;
    return succeeded(vkQueueSubmit2(q->queue, 1, &batch, VK_NULL_HANDLE), "submit work", &g->failure);
}

static bool begin_list(gpu *g, sluice_queue which) {
    gpu_queue *q = g->queues[which];
    size_t slot = q->next++ % RING;
    bool ok = await(g, q->batches, q->ring_batches[slot]);
    q->ring_batches[slot] = q->last_batch + 1;
    return ok && commands_begin(&q->list, q->ring[slot], which == SLUICE_QUEUE_COMPUTE,
                                VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, &g->failure);
}

command_list *queue_commands(gpu *g, sluice_queue queue, sluice_fault *fault) {
    if (!*g->failure.message && !g->queues[queue]->list.commands)
        begin_list(g, queue);
    return healthy(g, fault) ? &g->queues[queue]->list : NULL;
}

bool queue_added(gpu *g, sluice_queue queue, bool lengthy, sluice_fault *fault) {
    const gpu_queue *q = g->queues[queue];
    if (lengthy || q->waiting_steps + q->list.steps >= ENOUGH_STEPS || q->waiting_count + 2 > MOST_WAITING)
        submit(g, queue, false);
    return healthy(g, fault);
}

bool queue_recorded(gpu *g, VkCommandBuffer commands, uint32_t steps, sluice_fault *fault) {
    gpu_queue *q = g->queues[SLUICE_QUEUE_COMPUTE];
    if (!*g->failure.message && end_list(g, q))
        add_waiting(q, commands, steps);
    return healthy(g, fault) && queue_added(g, SLUICE_QUEUE_COMPUTE, false, fault);
}

static bool signal_queue(void *device, sluice_queue queue, uint64_t *ticket, sluice_fault *fault) {
    gpu *g = device;
    gpu_queue *q = g->queues[queue];
    const command_list *list = queue_commands(g, queue, fault);
    if (!list)
        return false;
    *ticket = q->last_ticket + 1;
    if (g->timed && await(g, q->tickets, *ticket - MIN(*ticket, QUERIES))) {
        vkResetQueryPool(g->device, q->times, *ticket % QUERIES, 1);
        vkCmdWriteTimestamp2(list->commands, VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT, q->times,
                             *ticket % QUERIES);
    }
    if (!*g->failure.message)
        submit(g, queue, true);
    return healthy(g, fault);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* A device on the host's own chip would lose power or a core to a spinning thread. */
static void spin(const gpu *g, VkSemaphore semaphore, uint64_t value) {
    uint64_t reached = 0;
    for (double end = now() + SPIN_SECONDS; !g->adapter.unified && reached < value && now() < end;)
        if (vkGetSemaphoreCounterValue(g->device, semaphore, &reached) != VK_SUCCESS)
            return;
}

static bool wait_for_ticket(void *device, sluice_queue queue, uint64_t ticket, sluice_fault *fault) {
    gpu *g = device;
    if (!healthy(g, fault))
        return false;
    if (queue == SLUICE_QUEUE_COMPUTE)
        spin(g, g->queues[queue]->tickets, ticket);
    await(g, g->queues[queue]->tickets, ticket);
    return healthy(g, fault);
}

static bool order(void *device, sluice_queue queue, uint64_t ticket_of_other, sluice_fault *fault) {
    gpu *g = device;
    /* What was given before need not wait. */
    if (!*g->failure.message && submit(g, queue, false))
        g->queues[queue]->awaited = MAX(g->queues[queue]->awaited, ticket_of_other);
    return healthy(g, fault);
}

static bool reached_at(void *device, sluice_queue queue, uint64_t ticket, double *seconds,
                       sluice_fault *fault) {
    gpu *g = device;
    const gpu_queue *q = g->queues[queue];
    uint64_t ticks;
    if (!healthy(g, fault) ||
        !succeeded(vkGetQueryPoolResults(g->device, q->times, ticket % QUERIES, 1, sizeof ticks, &ticks,
                                         sizeof ticks, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                   "read a timestamp", fault))
        return false;
    /* From the first that is read, since a double cannot hold the nanoseconds of a calendar's clock. */
    g->time_origin = g->time_origin ? g->time_origin : ticks;
    uint64_t since = (ticks - g->time_origin) & q->time_mask;
    double signed_since = since > q->time_mask / 2 ? -(double)(q->time_mask - since + 1) : (double)since;
    *seconds = signed_since * g->adapter.properties.limits.timestampPeriod * 1e-9;
    return true;
}

const sluice_queue_table queue_table = {sizeof queue_table, signal_queue, wait_for_ticket, order};
const sluice_timestamp_table timestamp_table = {sizeof timestamp_table, reached_at};
