/* Failures, and the geometry of tensors. */
#include "extensions.cuh"

#include <stdarg.h>
#include <stdio.h>

bool refuse(sluice_fault *fault, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
    return false;
}

bool attempt(cudaError_t status, const char *doing, sluice_fault *fault) {
    if (status == cudaSuccess)
        return true;
    return refuse(fault, "%s (%s)", cudaGetErrorString(status), doing);
}

bool check(cuda_device &device, cudaError_t status, const char *doing) {
    return !*device.failure.message && attempt(status, doing, &device.failure);
}

bool healthy(const cuda_device &device, sluice_fault *fault) {
    if (*device.failure.message)
        *fault = device.failure;
    return !*device.failure.message;
}

cuda_device &enter(void *handle) {
    cuda_device &device = *(cuda_device *)handle;
    check(device, cudaSetDevice(device.index), "selecting the GPU");
    return device;
}

bool same_rows(const sluice_tensor &a, const sluice_tensor &b) {
    return a.buffer == b.buffer && a.offset == b.offset && a.shape[0] == b.shape[0] &&
           a.shape[1] == b.shape[1] && a.stride[0] == b.stride[0];
}

bool overlap(const sluice_tensor &a, const sluice_tensor &b) {
    if (!sluice_present(&a) || !sluice_present(&b) || a.buffer != b.buffer)
        return false;
    if (a.offset > b.offset)
        return overlap(b, a);
    uint64_t gap = b.offset - a.offset, a_bytes = a.shape[0] * sizeof(float),
             b_bytes = b.shape[0] * sizeof(float);
    if (gap >= (a.shape[1] - 1) * a.stride[0] + a_bytes)
        return false;
    /* They may be different columns of one matrix. */
    return a.stride[0] != b.stride[0] || gap < a_bytes || gap + b_bytes > a.stride[0];
}
