/* Shapes come from untrusted files, so sizes saturate instead of wrapping round. */
#include "ops/tensor.h"

#include "formats/format.h"

#include <inttypes.h>

/* a * b + c */
static uint64_t saturating(uint64_t a, uint64_t b, uint64_t c) {
    uint64_t result;
    bool wraps = __builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result);
    return wraps ? UINT64_MAX : result;
}

uint64_t tensor_row_bytes(const sluice_tensor *tensor) {
    const format_info *format = format_find(tensor->format);
    return format ? format_row_bytes(format, tensor->shape[0]) : (uint64_t)tensor->shape[0] * sizeof(int32_t);
}

static uint64_t matrix_bytes(const sluice_tensor *tensor) {
    return saturating(tensor->shape[1] - 1, tensor->stride[0], tensor_row_bytes(tensor));
}

sluice_tensor tensor_make(uint32_t format, uint32_t width, uint32_t rows, uint32_t matrices) {
    sluice_tensor tensor = {.format = format, .shape = {width, rows, matrices}};
    tensor.stride[0] = tensor_row_bytes(&tensor);
    tensor.stride[1] = saturating(rows, tensor.stride[0], 0);
    return tensor;
}

uint64_t tensor_bytes(const sluice_tensor *tensor) {
    if (!tensor->shape[0] || !tensor->shape[1] || !tensor->shape[2])
        return 0;
    return saturating(tensor->shape[2] - 1, tensor->stride[1], matrix_bytes(tensor));
}

bool tensor_scratch(uint64_t bytes, sluice_tensor *out, sluice_error *err) {
    if (bytes / SCRATCH_ALIGNMENT >= INT32_MAX)
        return FAIL(err, "%" PRIu64 " bytes of scratch are too many", bytes);
    uint32_t rows = (uint32_t)howmany(bytes, SCRATCH_ALIGNMENT);
    *out = rows ? tensor_make(SLUICE_F32, SCRATCH_ALIGNMENT / sizeof(float), rows, 1) : (sluice_tensor){0};
    return true;
}

bool tensor_check_layout(const sluice_tensor *tensor, const char *name, sluice_error *err) {
    if (MAX(tensor->shape[0], MAX(tensor->shape[1], tensor->shape[2])) > INT32_MAX ||
        saturating(1, tensor->offset, tensor_bytes(tensor)) > INT64_MAX)
        return FAIL(err, "%s is too large", name);
    if ((tensor->shape[1] > 1 && tensor->stride[0] < tensor_row_bytes(tensor)) ||
        (tensor->shape[2] > 1 && tensor->stride[1] < matrix_bytes(tensor)))
        return FAIL(err, "the rows of %s overlap", name);
    const format_info *format = format_find(tensor->format);
    uint64_t alignment = !format ? sizeof(int32_t) : format->block == 1 ? format->bytes : 1;
    if ((tensor->offset | tensor->stride[0] | tensor->stride[1]) % alignment)
        return FAIL(err, "%s is not aligned to %" PRIu64 " bytes", name, alignment);
    return true;
}
