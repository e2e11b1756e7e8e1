/* Vulkan's results in words. */
#include "faults.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void explain(sluice_fault *fault, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
}

static const char *cause_of(VkResult result) {
    switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return "the device is out of memory";
    case VK_ERROR_DEVICE_LOST:
        return "the device was lost, as when its driver resets it; dmesg may say why";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return "no Vulkan driver is installed";
    case VK_ERROR_INITIALIZATION_FAILED:
        return "the driver could not start, or finds no device that this user may open";
    case VK_ERROR_TOO_MANY_OBJECTS:
        return "the driver allows no more allocations";
    case VK_ERROR_INVALID_EXTERNAL_HANDLE:
        return "the driver does not take this kind of memory";
    default:
        return "the driver refused";
    }
}

bool succeeded(VkResult result, const char *doing, sluice_fault *fault) {
    return result == VK_SUCCESS ||
           FAIL(fault, "cannot %s: %s (VkResult %d)", doing, cause_of(result), result);
}

void *allocate_host(size_t count, size_t size, sluice_fault *fault) {
    void *memory = calloc(count, size);
    if (!memory)
        explain(fault, "%s", cause_of(VK_ERROR_OUT_OF_HOST_MEMORY));
    return memory;
}
