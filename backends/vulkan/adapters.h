/* The physical devices, and what each can do. */
#ifndef SLUICE_VULKAN_ADAPTERS_H
#define SLUICE_VULKAN_ADAPTERS_H

#include "faults.h"

enum { MOST_ADAPTERS = 32 };
#define BUFFER_USAGE                                                       \
    (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT | \
     VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT)

/* Cooperative products are m x k times k x n, with one k for bytes and one for F16. All 0 if there are none.
 */
typedef struct {
    uint32_t m, n, byte_k, half_k;
} matrix_shape;

typedef struct {
    VkPhysicalDevice physical;
    sluice_device_info info;
    const char *lacks; /* something that the backend needs, or NULL */
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint64_t largest_allocation;
    uint32_t subgroup;      /* the size that all kernels use */
    uint32_t threads;       /* of most workgroups */
    uint32_t enough_groups; /* to occupy it; a guess, since Vulkan does not say how many processors it has */
    bool must_ask_for_subgroup;
    const char *clock_extension; /* or NULL. Only it promises one clock for all batches and queues. */
    bool unified, has_budget, imports;
    matrix_shape matrices;
} adapter;

/* Fills in the adapters, separate GPUs first. The caller destroys *instance, which may be null on failure. */
bool adapters_find(VkInstance *instance, adapter adapters[MOST_ADAPTERS], uint32_t *count,
                   sluice_fault *fault);
/* With the features that the kernels need. */
bool adapter_create_device(const adapter *a, bool matrices, const VkDeviceQueueCreateInfo *queues,
                           uint32_t queue_count, VkDevice *device, sluice_fault *fault);

#endif
