/* Making tensors, and their sizes. */
#ifndef SLUICE_OPS_TENSOR_H
#define SLUICE_OPS_TENSOR_H

#include "base/error.h"
#include "sluice_ops.h"

/* A contiguous tensor with no buffer yet. `format` is a weight format or SLUICE_I32. */
sluice_tensor tensor_make(uint32_t format, uint32_t width, uint32_t rows, uint32_t matrices);
/* From its first byte to its last: 0 if it is absent, and UINT64_MAX if that would overflow. */
uint64_t tensor_bytes(const sluice_tensor *tensor);
uint64_t tensor_row_bytes(const sluice_tensor *tensor);
/* Its rows lie apart and aligned, and its end can be addressed. */
bool tensor_check_layout(const sluice_tensor *tensor, const char *name, sluice_error *err);

/* The bytes of the pieces that its buffer may be cut into: a matrix of a stack, or else a row. */
static inline uint64_t tensor_unit(const sluice_tensor *tensor) {
    return tensor->stride[tensor->shape[2] > 1];
}

enum { SCRATCH_ALIGNMENT = 64 };
/* Describes the scratch that a backend asked for, rounded up to its alignment, with no buffer yet. */
bool tensor_scratch(uint64_t bytes, sluice_tensor *out, sluice_error *err);

#endif
