/* Barriers between the steps of a command buffer. */
#include "commands.h"

#include <string.h>

bool commands_begin(command_list *list, VkCommandBuffer commands, bool computes,
                    VkCommandBufferUsageFlags usage, sluice_fault *fault) {
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = usage};
    *list = (command_list){.commands = commands, .computes = computes};
    return succeeded(vkBeginCommandBuffer(commands, &begin), "begin a command buffer", fault);
}

static void add_barrier(command_list *list, bool for_host) {
    VkMemoryBarrier2 barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER_2,
                                .srcStageMask = VK_PIPELINE_STAGE_2_TRANSFER_BIT,
                                .srcAccessMask = VK_ACCESS_2_TRANSFER_WRITE_BIT,
                                .dstAccessMask =
                                    VK_ACCESS_2_TRANSFER_READ_BIT | VK_ACCESS_2_TRANSFER_WRITE_BIT};
    if (list->computes) {
        barrier.srcStageMask |= VK_PIPELINE_STAGE_2_COMPUTE_SHADER_BIT;
        barrier.srcAccessMask |= VK_ACCESS_2_SHADER_WRITE_BIT;
        barrier.dstAccessMask |= VK_ACCESS_2_SHADER_READ_BIT | VK_ACCESS_2_SHADER_WRITE_BIT;
    }
    barrier.dstStageMask = barrier.srcStageMask | (for_host ? VK_PIPELINE_STAGE_2_HOST_BIT : 0);
    barrier.dstAccessMask |= for_host ? VK_ACCESS_2_HOST_READ_BIT : 0;
    VkDependencyInfo dependency = {
        .sType = VK_STRUCTURE_TYPE_DEPENDENCY_INFO, .memoryBarrierCount = 1, .pMemoryBarriers = &barrier};
    vkCmdPipelineBarrier2(list->commands, &dependency);
    list->open_count = 0;
}

static bool conflicts(const command_list *list, const memory_use *use) {
    for (const memory_use *open = list->open; open < list->open + list->open_count; open++)
        if (open->buffer == use->buffer && (open->written || use->written) && open->begin < use->end &&
            use->begin < open->end)
            return true;
    return false;
}

void commands_step(command_list *list, const memory_use *uses, size_t count) {
    bool wait = list->open_count + count > MOST_OPEN_USES;
    for (size_t i = 0; !wait && i < count; i++)
        wait = conflicts(list, &uses[i]);
    if (wait)
        add_barrier(list, false);
    memcpy(list->open + list->open_count, uses, count * sizeof *uses);
    list->open_count += count;
    list->steps++;
}

bool commands_end(command_list *list, sluice_fault *fault) {
    if (list->steps)
        add_barrier(list, true);
    return succeeded(vkEndCommandBuffer(list->commands), "end a command buffer", fault);
}
