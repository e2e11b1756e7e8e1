/* A Vulkan layer that makes a driver look like another, and fail. It serves one physical device. Variables:
 *     LAYER_LARGEST   the bytes of the largest allocation
 *     LAYER_DISCRETE  if set, the device is a separate GPU
 *     LAYER_MATRICES  "M N K": the shape of cooperative products of bytes; those of F16 are at most 16 deep
 *     LAYER_FAIL      "FUNCTION N": that function fails from its Nth call on
 *     LAYER_DROP      vkFreeMemory or vkCmdPipelineBarrier2, which then does nothing
 *     LAYER_REPORT    a file that gets a line of counts, in JSON, whenever a device is destroyed */
#define VK_NO_PROTOTYPES
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_layer.h>

static PFN_vkGetInstanceProcAddr next_of_instance;
static PFN_vkGetDeviceProcAddr next_of_device;
static VkInstance last_instance;
static VkDevice last_device;
static struct {
    long allocations, imports, frees, pipelines, submits, waits;
    size_t recalled;
} counts;
static bool lost;

#define OF_INSTANCE(name) ((PFN_vk##name)next_of_instance(last_instance, "vk" #name))
#define OF_DEVICE(name) ((PFN_vk##name)next_of_device(last_device, "vk" #name))

static long number(const char *variable, int index) {
    char *text = getenv(variable);
    long value = 0;
    for (int i = 0; text && i <= index; i++)
        value = strtol(text, &text, 10);
    return value;
}

static bool fails(const char *function, long calls_before) {
    const char *wanted = getenv("LAYER_FAIL");
    size_t length = strlen(function);
    return wanted && !strncmp(wanted, function, length) &&
           calls_before + 1 >= strtol(wanted + length, NULL, 10);
}

static VkResult CreateInstance(const VkInstanceCreateInfo *create, const VkAllocationCallbacks *allocator,
                               VkInstance *instance) {
    VkLayerInstanceCreateInfo *link = (VkLayerInstanceCreateInfo *)create->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO ||
           link->function != VK_LAYER_LINK_INFO)
        link = (VkLayerInstanceCreateInfo *)link->pNext;
    next_of_instance = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    last_instance = NULL;
    VkResult result = OF_INSTANCE(CreateInstance)(create, allocator, instance);
    last_instance = *instance;
    return result;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *create,
                             const VkAllocationCallbacks *allocator, VkDevice *device) {
    VkLayerDeviceCreateInfo *link = (VkLayerDeviceCreateInfo *)create->pNext;
    while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO)
        link = (VkLayerDeviceCreateInfo *)link->pNext;
    next_of_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    return fails("vkCreateDevice", 0) ? VK_ERROR_INITIALIZATION_FAILED
                                      : OF_INSTANCE(CreateDevice)(physical, create, allocator, device);
}

#define NEXT(name) ((PFN_vk##name)next_of_device(device, "vk" #name))

static void DestroyDevice(VkDevice device, const VkAllocationCallbacks *allocator) {
    const char *path = getenv("LAYER_REPORT");
    FILE *report = path ? fopen(path, "ae") : NULL;
    if (report) {
        fprintf(report,
                "{\"allocations\": %ld, \"imports\": %ld, \"frees\": %ld, \"pipelines\": %ld, \"submits\": "
                "%ld, \"waits\": %ld, \"recalled\": %zu}\n",
                counts.allocations, counts.imports, counts.frees, counts.pipelines, counts.submits,
                counts.waits, counts.recalled);
        fclose(report);
    }
    NEXT(DestroyDevice)(device, allocator);
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties) {
    OF_INSTANCE(GetPhysicalDeviceProperties)(physical, properties);
    if (getenv("LAYER_MATRICES"))
        properties->limits.maxComputeSharedMemorySize = 48 << 10; /* as on the GPUs that have such shapes */
    if (getenv("LAYER_DISCRETE"))
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *properties) {
    OF_INSTANCE(GetPhysicalDeviceProperties2)(physical, properties);
    for (VkBaseOutStructure *part = properties->pNext; part; part = part->pNext)
        if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES && getenv("LAYER_LARGEST"))
            ((VkPhysicalDeviceVulkan11Properties *)part)->maxMemoryAllocationSize =
                number("LAYER_LARGEST", 0);
}

#ifdef VK_KHR_cooperative_matrix
static VkResult GetPhysicalDeviceCooperativeMatrixPropertiesKHR(VkPhysicalDevice physical, uint32_t *count,
                                                                VkCooperativeMatrixPropertiesKHR *shapes) {
    VkResult result = OF_INSTANCE(GetPhysicalDeviceCooperativeMatrixPropertiesKHR)(physical, count, shapes);
    for (uint32_t i = 0; shapes && getenv("LAYER_MATRICES") && i < *count; i++) {
        long k = number("LAYER_MATRICES", 2);
        shapes[i].MSize = number("LAYER_MATRICES", 0);
        shapes[i].NSize = number("LAYER_MATRICES", 1);
        shapes[i].KSize = shapes[i].AType == VK_COMPONENT_TYPE_FLOAT16_KHR && k > 16 ? 16 : k;
    }
    return result;
}
#endif

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *request,
                               const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    if (fails("vkAllocateMemory", counts.allocations) ||
        (getenv("LAYER_LARGEST") && request->allocationSize > (uint64_t)number("LAYER_LARGEST", 0)))
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkResult result = NEXT(AllocateMemory)(device, request, allocator, memory);
    counts.allocations += result == VK_SUCCESS;
    for (const VkBaseInStructure *part = request->pNext; part && result == VK_SUCCESS; part = part->pNext)
        counts.imports += part->sType == VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT;
    return result;
}

/* The result of a failed call is undefined. */
static VkResult CreateSemaphore(VkDevice device, const VkSemaphoreCreateInfo *create,
                                const VkAllocationCallbacks *allocator, VkSemaphore *semaphore) {
    if (!fails("vkCreateSemaphore", 0))
        return NEXT(CreateSemaphore)(device, create, allocator, semaphore);
    memset(semaphore, 0x5a, sizeof(VkSemaphore));
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *allocator) {
    counts.frees += memory != VK_NULL_HANDLE;
    NEXT(FreeMemory)(device, memory, allocator);
}

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *create,
                                    const VkAllocationCallbacks *allocator, VkPipelineCache *cache) {
    counts.recalled = create->initialDataSize;
    return NEXT(CreatePipelineCache)(device, create, allocator, cache);
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *create,
                                       const VkAllocationCallbacks *allocator, VkPipeline *pipelines) {
    if (fails("vkCreateComputePipelines", counts.pipelines++))
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    return NEXT(CreateComputePipelines)(device, cache, count, create, allocator, pipelines);
}

static void GetDeviceQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue) {
    last_device = device;
    NEXT(GetDeviceQueue)(device, family, index, queue);
}

static VkResult QueueSubmit2(VkQueue queue, uint32_t count, const VkSubmitInfo2 *batches, VkFence fence) {
    static PFN_vkQueueSubmit2 next; /* kept, since the last device may be destroyed before the others */
    next = next ? next : OF_DEVICE(QueueSubmit2);
    lost |= fails("vkQueueSubmit2", counts.submits++);
    return lost ? VK_ERROR_DEVICE_LOST : next(queue, count, batches, fence);
}

static VkResult WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *wait, uint64_t timeout) {
    lost |= fails("vkWaitSemaphores", counts.waits++);
    return lost ? VK_ERROR_DEVICE_LOST : NEXT(WaitSemaphores)(device, wait, timeout);
}

static void do_nothing(void) {}

#define OFFER(function)                \
    if (!strcmp(name, "vk" #function)) \
    return (PFN_vkVoidFunction)(function)

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
    const char *dropped = getenv("LAYER_DROP");
    if (dropped && !strcmp(name, dropped))
        return do_nothing;
    OFFER(GetDeviceProcAddr);
    OFFER(DestroyDevice);
    OFFER(AllocateMemory);
    OFFER(FreeMemory);
    OFFER(CreateSemaphore);
    OFFER(CreatePipelineCache);
    OFFER(CreateComputePipelines);
    OFFER(GetDeviceQueue);
    OFFER(QueueSubmit2);
    OFFER(WaitSemaphores);
    return next_of_device(device, name);
}

static PFN_vkVoidFunction GetInstanceProcAddr(VkInstance instance, const char *name) {
    OFFER(GetInstanceProcAddr);
    OFFER(CreateInstance);
    OFFER(CreateDevice);
    OFFER(GetPhysicalDeviceProperties);
    OFFER(GetPhysicalDeviceProperties2);
#ifdef VK_KHR_cooperative_matrix
    OFFER(GetPhysicalDeviceCooperativeMatrixPropertiesKHR);
#endif
    return next_of_instance ? next_of_instance(instance, name) : NULL;
}

__attribute__((visibility("default"))) VkResult
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *pVersionStruct) {
    pVersionStruct->pfnGetInstanceProcAddr = GetInstanceProcAddr;
    pVersionStruct->pfnGetDeviceProcAddr = GetDeviceProcAddr;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
