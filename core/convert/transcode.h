/* Turning rows of a checkpoint into the data of a GGUF tensor, on several threads and in bounded memory. */
#ifndef SLUICE_CONVERT_TRANSCODE_H
#define SLUICE_CONVERT_TRANSCODE_H

#include "convert/blueprint.h"
#include "weights/safetensors.h"

typedef struct transcoder transcoder;

/* Where one matrix or vector of a planned tensor starts in the checkpoint. */
typedef struct {
    const safetensor *tensor;
    uint64_t first; /* weight */
} matrix_source;

transcoder *transcoder_new(int threads, sluice_error *err);
void transcoder_free(transcoder *t);
/* Writes a whole tensor from its shape[2] sources. Refuses weights that its format cannot hold. */
bool transcode(transcoder *t, const planned_tensor *tensor, const matrix_source *sources, uint32_t head_width,
               gguf_writer *writer, sluice_error *err);

#endif
