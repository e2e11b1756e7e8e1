/* A command buffer that is being filled. It keeps the ranges of memory that its steps have touched since the
 * last barrier, and adds one only before a step that conflicts with those, so independent steps overlap. */
#ifndef SLUICE_VULKAN_COMMANDS_H
#define SLUICE_VULKAN_COMMANDS_H

#include "faults.h"

typedef struct gpu_buffer gpu_buffer;

typedef struct {
    const gpu_buffer *buffer;
    uint64_t begin, end;
    bool written;
} memory_use;

enum { MOST_OPEN_USES = 96 };

typedef struct {
    VkCommandBuffer commands;
    bool computes; /* it is for the compute queue */
    bool has_constants;
    uint32_t steps;
    memory_use open[MOST_OPEN_USES];
    size_t open_count;
} command_list;

bool commands_begin(command_list *list, VkCommandBuffer commands, bool computes,
                    VkCommandBufferUsageFlags usage, sluice_fault *fault);
/* Announces a dispatch or a copy. */
void commands_step(command_list *list, const memory_use *uses, size_t count);
/* Whatever follows the list, on its queue or on the host, sees all that it wrote. */
bool commands_end(command_list *list, sluice_fault *fault);

#endif
