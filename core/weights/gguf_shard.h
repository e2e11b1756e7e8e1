/* Parsing the header of one GGUF file. */
#ifndef SLUICE_WEIGHTS_GGUF_SHARD_H
#define SLUICE_WEIGHTS_GGUF_SHARD_H

#include "base/arena.h"
#include "weights/gguf.h"

/* Sets file->values, in `memory`. Unless `tensors` is NULL, appends a gguf_tensor to it for each tensor. */
bool gguf_parse_shard(const mapping *bytes, uint32_t shard, arena *memory, gguf *file, buffer *tensors,
                      sluice_error *err);

#endif
