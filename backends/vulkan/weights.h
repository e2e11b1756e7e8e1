/* What the backend knows of the formats. */
#ifndef SLUICE_VULKAN_WEIGHTS_H
#define SLUICE_VULKAN_WEIGHTS_H

#include "pipelines.h"

bool weights_known(uint32_t format);
bool weights_in_blocks(const sluice_tensor *weights);
/* Of a tensor in a known format, or in I32. */
uint64_t row_bytes(const sluice_tensor *tensor);
/* A power of two, at most 16, that divides the address of every row. Parts of a buffer start at
 * multiples of a stride, so they do not change it. */
uint32_t row_alignment(const sluice_tensor *tensor);
/* Gives a kernel the constants with which it reads these weights. */
void weights_specialise(kernel *k, const sluice_tensor *weights);
/* Allocates the buffer of constants, and fills in its codebooks. */
bool weights_upload_codebooks(gpu *g, sluice_fault *fault);

#endif
