/* Saying why a call failed. */
#ifndef SLUICE_VULKAN_FAULTS_H
#define SLUICE_VULKAN_FAULTS_H

#include <sluice_plugin.h>
#include <vulkan/vulkan.h>

__attribute__((format(printf, 2, 3))) void explain(sluice_fault *fault, const char *format, ...);
#define FAIL(...) (explain(__VA_ARGS__), false)

/* True for VK_SUCCESS. `doing` continues "cannot ...". */
bool succeeded(VkResult result, const char *doing, sluice_fault *fault);
/* vkCreateKIND. A failure leaves its result undefined, so this makes it null, which is safe to destroy. */
#define CREATE(Kind, device, info, made, doing, fault) \
    (succeeded(vkCreate##Kind(device, info, NULL, made), doing, fault) || (*(made) = VK_NULL_HANDLE, false))
/* Zeroed. */
void *allocate_host(size_t count, size_t size, sluice_fault *fault);

#endif
