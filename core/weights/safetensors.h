/* The safetensors files of a Hugging Face folder, checked, as one table of tensors. */
#ifndef SLUICE_WEIGHTS_SAFETENSORS_H
#define SLUICE_WEIGHTS_SAFETENSORS_H

#include "base/arena.h"
#include "base/buffer.h"
#include "formats/format.h"

/* The types that GGUF lacks: FP8 is e4m3 without infinities, and bytes have no decoder. */
extern const format_info safetensor_fp8, safetensor_u8;

typedef struct {
    const char *name;
    const format_info *format;     /* F32, F16, BF16, one of the two above, or only a name */
    uint32_t dimensions, shape[5]; /* contiguous dimension first; unused ones are 1 */
    const char *path;
    int fd;
    uint64_t offset, bytes; /* in the file */
} safetensor;

typedef struct {
    const safetensor *tensors; /* sorted by name */
    size_t count;
    arena memory;
    buffer table, descriptors;
} safetensors;

/* Reads model.safetensors, or else the shards that model.safetensors.index.json lists. */
safetensors *safetensors_open(const char *folder, sluice_error *err);
void safetensors_close(safetensors *set);
/* NULL if absent. */
const safetensor *safetensors_find(const safetensors *set, const char *name);
/* Copies bytes from `at` within the tensor. Any thread. */
bool safetensor_read(const safetensor *tensor, uint64_t at, void *out, size_t size, sluice_error *err);

#endif
