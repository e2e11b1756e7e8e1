/* An open device, and the parts of the backend that serve it. */
#ifndef SLUICE_VULKAN_GPU_H
#define SLUICE_VULKAN_GPU_H

#include "adapters.h"
#include "commands.h"
#include "shaders/parameters.h"

#include <sluice_extensions.h>
#include <sys/param.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct gpu_queue gpu_queue;
typedef struct pipeline_store pipeline_store;

typedef struct {
    const sluice_host *host;
    VkInstance instance;
    adapter adapter;
    VkDevice device;
    bool matrices, dot; /* the variant */

    uint32_t families[SLUICE_QUEUES];
    gpu_queue *queues[SLUICE_QUEUES];
    bool timed; /* both queues have timestamps */
    uint64_t time_origin;
    sluice_fault failure; /* of queued work, after which nothing more is done */

    gpu_buffer *constants; /* the directory of parts, then the codebooks */
    bool directory_used[MOST_PARTS];
    uint64_t allocated;
    pipeline_store *pipelines;
} gpu;

/* queues.c */

extern const sluice_queue_table queue_table;
extern const sluice_timestamp_table timestamp_table;

/* Creates the logical device too. */
bool queues_open(gpu *g, sluice_fault *fault);
/* Waits for them first. */
void queues_close(gpu *g);
/* Where a queue's next commands go, or NULL. Call queue_added after them. */
command_list *queue_commands(gpu *g, sluice_queue queue, sluice_fault *fault);
/* Starts what has been given if that is much, or is `lengthy`. */
bool queue_added(gpu *g, sluice_queue queue, bool lengthy, sluice_fault *fault);
/* Puts a finished command buffer of that many steps on the compute queue. */
bool queue_recorded(gpu *g, VkCommandBuffer commands, uint32_t steps, sluice_fault *fault);

/* memory.c */

typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    VkDeviceAddress address;
} buffer_part;

struct gpu_buffer {
    uint64_t counted;    /* in the device's `allocated` */
    uint64_t part_bytes; /* of all but the last */
    uint64_t overlap;    /* by which the parts of an import are longer than that */
    uint32_t part_count;
    int32_t first_entry; /* in the directory, or -1 */
    buffer_part parts[];
};

extern const sluice_memory_table memory_table;

uint64_t memory_largest_buffer(const gpu *g);
uint64_t memory_total(const gpu *g);
/* Queues the writing of a multiple of 4 bytes, and at most 65,536, to the buffer of constants. */
bool memory_write_constants(gpu *g, uint64_t offset, const void *data, uint64_t bytes, sluice_fault *fault);

/* replay.c */

extern const sluice_replay_table replay_table;

#endif
