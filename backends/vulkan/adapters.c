/* Asks Vulkan about its physical devices, and decides what to use of each. */
#include "adapters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { VENDOR_AMD = 0x1002, VENDOR_INTEL = 0x8086 };
#define MATRIX_EXTENSION "VK_KHR_cooperative_matrix"

typedef struct {
    VkPhysicalDeviceFeatures2 base;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
} feature_chain;

#define EACH_NEEDED_FEATURE(X)       \
    X(base.features, shaderInt64)    \
    X(v11, storageBuffer16BitAccess) \
    X(v12, storageBuffer8BitAccess)  \
    X(v12, bufferDeviceAddress)      \
    X(v12, hostQueryReset)           \
    X(v12, timelineSemaphore)        \
    X(v13, computeFullSubgroups)     \
    X(v13, maintenance4)             \
    X(v13, shaderIntegerDotProduct)  \
    X(v13, subgroupSizeControl)      \
    X(v13, synchronization2)

static void link_features(feature_chain *f) {
    *f = (feature_chain){{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &f->v11},
                         {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &f->v12},
                         {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .pNext = &f->v13},
                         {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES}};
}

static const char *missing_feature(const feature_chain *f) {
#define REQUIRE(record, name) \
    if (!f->record.name)      \
        return #name;
    EACH_NEEDED_FEATURE(REQUIRE)
    return NULL;
}

static bool has_extension(VkPhysicalDevice physical, const char *name) {
    uint32_t count = 0;
    if (vkEnumerateDeviceExtensionProperties(physical, NULL, &count, NULL) != VK_SUCCESS || !count)
        return false;
    VkExtensionProperties *all = calloc(count, sizeof *all);
    bool listed = all && vkEnumerateDeviceExtensionProperties(physical, NULL, &count, all) >= VK_SUCCESS;
    bool found = false;
    for (uint32_t i = 0; listed && i < count; i++)
        found |= !strcmp(all[i].extensionName, name);
    free(all);
    return found;
}

static const char *find_clock_extension(VkPhysicalDevice physical) {
    const char *newer = "VK_KHR_calibrated_timestamps", *older = "VK_EXT_calibrated_timestamps";
    return has_extension(physical, newer) ? newer : has_extension(physical, older) ? older : NULL;
}

/* A driver must refuse at once what it cannot import. Mesa's for Intel takes a read-only mapping, and then
 * loses the device when the kernel pins the pages for writing. */
static bool imports_pages(VkPhysicalDevice physical, VkDriverId driver) {
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &host};
    if (driver == VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA ||
        !has_extension(physical, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME))
        return false;
    vkGetPhysicalDeviceProperties2(physical, &all);
    VkPhysicalDeviceExternalBufferInfo wanted = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
        .usage = BUFFER_USAGE,
        .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT};
    VkExternalBufferProperties buffers = {.sType = VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
    vkGetPhysicalDeviceExternalBufferProperties(physical, &wanted, &buffers);
    VkExternalMemoryFeatureFlags can = buffers.externalMemoryProperties.externalMemoryFeatures;
    return can & VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT &&
           !(can & VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT) &&
           host.minImportedHostPointerAlignment <= (uint64_t)sysconf(_SC_PAGESIZE);
}

#if HAS_MATRICES
static bool is_product(const VkCooperativeMatrixPropertiesKHR *p, VkComponentTypeKHR factors,
                       VkComponentTypeKHR sums, uint32_t most_k) {
    return p->scope == VK_SCOPE_SUBGROUP_KHR && !p->saturatingAccumulation && p->AType == factors &&
           p->BType == factors && p->CType == sums && p->ResultType == sums &&
           (p->MSize == 8 || p->MSize == 16) && (p->NSize == 8 || p->NSize == 16) && p->KSize >= 8 &&
           p->KSize <= most_k && powerof2(p->KSize);
}

/* The largest that there is for both bytes and F16. Bytes 32 deep take more shared memory. */
static matrix_shape choose_matrices(VkInstance instance, const adapter *a) {
    enum { MOST_SHAPES = 128 };
    VkCooperativeMatrixPropertiesKHR all[MOST_SHAPES];
    uint32_t count = MOST_SHAPES,
             most_k = a->properties.limits.maxComputeSharedMemorySize >= 40 << 10 ? 32 : 16;
    matrix_shape best = {0};
    for (size_t i = 0; i < count; i++)
        all[i] =
            (VkCooperativeMatrixPropertiesKHR){.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(
            instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (!has_extension(a->physical, MATRIX_EXTENSION) || !list || list(a->physical, &count, all) < VK_SUCCESS)
        return best;
    for (const VkCooperativeMatrixPropertiesKHR *bytes = all; bytes < all + count; bytes++)
        for (const VkCooperativeMatrixPropertiesKHR *halves = all; halves < all + count; halves++)
            if (is_product(bytes, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR, most_k) &&
                is_product(halves, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR, 16) &&
                bytes->MSize == halves->MSize && bytes->NSize == halves->NSize &&
                bytes->MSize <= a->subgroup &&
                bytes->MSize * bytes->NSize * (bytes->KSize + halves->KSize) >
                    best.m * best.n * (best.byte_k + best.half_k))
                best = (matrix_shape){bytes->MSize, bytes->NSize, bytes->KSize, halves->KSize};
    return best;
}
#else
static matrix_shape choose_matrices(VkInstance instance, const adapter *a) {
    (void)instance, (void)a;
    return (matrix_shape){0};
}
#endif

/* Best first. Some drivers offer matrices that they emulate, or that are known to be slower than dot
 * products: software, AMD's own drivers on older GPUs, and Intel's before Xe2, the last to have subgroups
 * of 8. */
static void list_variants(adapter *a, VkDriverId driver, const VkPhysicalDeviceVulkan13Properties *v13) {
    uint32_t vendor = a->properties.vendorID;
    bool slow = a->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ||
                (vendor == VENDOR_AMD && driver != VK_DRIVER_ID_MESA_RADV) ||
                (vendor == VENDOR_INTEL && v13->minSubgroupSize == 8);
    snprintf(a->info.variants, sizeof a->info.variants, "%s%s%s", a->matrices.m && !slow ? "matrix," : "",
             v13->integerDotProduct4x8BitPackedSignedAccelerated ? "dot,plain" : "plain,dot",
             a->matrices.m && slow ? ",matrix" : "");
}

/* As near to 16 as the device allows: 32 on NVIDIA and RDNA, 16 on Intel and 64 on older AMD GPUs. */
static const char *choose_subgroup(adapter *a, const VkPhysicalDeviceVulkan11Properties *v11,
                                   const VkPhysicalDeviceVulkan13Properties *v13) {
    const VkSubgroupFeatureFlags needed =
        VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_CLUSTERED_BIT;
    a->subgroup = MIN(MAX(16, v13->minSubgroupSize), v13->maxSubgroupSize);
    a->must_ask_for_subgroup = v13->minSubgroupSize != v13->maxSubgroupSize;
    if (a->subgroup < 8 || a->subgroup > 64 ||
        (a->must_ask_for_subgroup && !(v13->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT)))
        return "subgroups of a fixed size from 8 to 64";
    return (v11->subgroupSupportedOperations & needed) != needed ? "clustered subgroup arithmetic" : NULL;
}

/* Returns what it lacks. */
static const char *examine(VkInstance instance, adapter *a) {
    const VkPhysicalDeviceLimits *limits = &a->properties.limits;
    if (a->properties.apiVersion < VK_API_VERSION_1_3)
        return "Vulkan 1.3";
    feature_chain f;
    link_features(&f);
    vkGetPhysicalDeviceFeatures2(a->physical, &f.base);
    VkPhysicalDeviceVulkan13Properties v13 = {.sType =
                                                  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
    VkPhysicalDeviceVulkan12Properties v12 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES, .pNext = &v13};
    VkPhysicalDeviceVulkan11Properties v11 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &v12};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &v11};
    vkGetPhysicalDeviceProperties2(a->physical, &all);
    vkGetPhysicalDeviceMemoryProperties(a->physical, &a->memory);
    memcpy(a->info.identity, v11.deviceUUID, sizeof a->info.identity);
    a->largest_allocation = MIN(v11.maxMemoryAllocationSize, v13.maxBufferSize);
    a->has_budget = has_extension(a->physical, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    a->imports = imports_pages(a->physical, v12.driverID);
    a->clock_extension = find_clock_extension(a->physical);
    const char *lacks = choose_subgroup(a, &v11, &v13);
    if (f.v12.shaderFloat16 && f.v12.shaderInt8 && f.v12.vulkanMemoryModel &&
        f.v12.vulkanMemoryModelDeviceScope)
        a->matrices = choose_matrices(instance, a);
    list_variants(a, v12.driverID, &v13);
    if (limits->maxComputeSharedMemorySize < 32 << 10 || limits->maxComputeWorkGroupInvocations < 256 ||
        limits->maxComputeWorkGroupSize[0] < 256 ||
        (a->must_ask_for_subgroup && v13.maxComputeWorkgroupSubgroups < 256 / MAX(a->subgroup, 1)))
        return "workgroups of 256 threads with 32 KiB of shared memory";
    return lacks ? lacks : missing_feature(&f);
}

static int rank_of(VkPhysicalDeviceType type) {
    return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0 : type == VK_PHYSICAL_DEVICE_TYPE_CPU ? 2 : 1;
}

static void describe(VkInstance instance, adapter *a, uint32_t index, const adapter *best) {
    VkPhysicalDeviceType type = a->properties.deviceType;
    a->unified = type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU || type == VK_PHYSICAL_DEVICE_TYPE_CPU;
    a->lacks = examine(instance, a);
    /* Intel's threads have too few registers for the largest tiles. */
    bool software = type == VK_PHYSICAL_DEVICE_TYPE_CPU;
    a->threads = software || a->properties.vendorID == VENDOR_INTEL ? MIN(8 * a->subgroup, 256) : 256;
    a->enough_groups = software ? 32 : a->unified ? 128 : 256;
    snprintf(a->info.name, sizeof a->info.name, "vulkan%u", index);
    snprintf(a->info.description, sizeof a->info.description, "%.127s", a->properties.deviceName);
    a->info.kind = SLUICE_DEVICE_GPU;
    /* An integrated GPU beside a separate one only competes with the CPU for memory bandwidth. */
    a->info.only_if_named =
        a->lacks || software || (!best->lacks && rank_of(type) > rank_of(best->properties.deviceType));
}

bool adapters_find(VkInstance *instance, adapter adapters[MOST_ADAPTERS], uint32_t *count,
                   sluice_fault *fault) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pApplicationName = "sluice",
                                     .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo create = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                   .pApplicationInfo = &application};
    VkPhysicalDevice physical[MOST_ADAPTERS];
    uint32_t found = MOST_ADAPTERS;
    VkInstance made;
    *instance = VK_NULL_HANDLE;
    *count = 0;
    if (!succeeded(vkCreateInstance(&create, NULL, &made), "start Vulkan", fault))
        return false;
    *instance = made;
    VkResult result = vkEnumeratePhysicalDevices(made, &found, physical);
    if (result != VK_INCOMPLETE && !succeeded(result, "list Vulkan's devices", fault))
        return false;
    for (int rank = 0; rank <= rank_of(VK_PHYSICAL_DEVICE_TYPE_CPU); rank++)
        for (uint32_t i = 0; i < found; i++) {
            adapter a = {.physical = physical[i]};
            vkGetPhysicalDeviceProperties(a.physical, &a.properties);
            if (rank_of(a.properties.deviceType) != rank)
                continue;
            describe(made, &a, *count, *count ? adapters : &a);
            adapters[(*count)++] = a;
        }
    return true;
}

bool adapter_create_device(const adapter *a, bool matrices, const VkDeviceQueueCreateInfo *queues,
                           uint32_t queue_count, VkDevice *device, sluice_fault *fault) {
    const char *extensions[4];
    feature_chain f;
    VkDeviceCreateInfo create = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                 .pNext = &f.base,
                                 .queueCreateInfoCount = queue_count,
                                 .pQueueCreateInfos = queues,
                                 .ppEnabledExtensionNames = extensions};
    link_features(&f);
#define ENABLE(record, name) f.record.name = VK_TRUE;
    EACH_NEEDED_FEATURE(ENABLE)
    if (a->has_budget)
        extensions[create.enabledExtensionCount++] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
    if (a->imports)
        extensions[create.enabledExtensionCount++] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME;
    if (a->clock_extension)
        extensions[create.enabledExtensionCount++] = a->clock_extension;
    if (matrices)
        extensions[create.enabledExtensionCount++] = MATRIX_EXTENSION;
    f.v12.shaderFloat16 = f.v12.shaderInt8 = matrices;
    f.v12.vulkanMemoryModel = f.v12.vulkanMemoryModelDeviceScope = matrices;
#if HAS_MATRICES
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR cooperative = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
        .cooperativeMatrix = VK_TRUE};
    f.v13.pNext = matrices ? &cooperative : NULL;
#endif
    return CREATE(Device, a->physical, &create, device, "open the device", fault);
}
