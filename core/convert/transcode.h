/* Turning rows of a checkpoint into the data of a GGUF tensor, on several threads and in bounded memory. */
#ifndef SLUICE_CONVERT_TRANSCODE_H
#define SLUICE_CONVERT_TRANSCODE_H

#include "convert/hf_checkpoint.h"

typedef struct transcoder transcoder;

transcoder *transcoder_new(const hf_config *config, int threads, sluice_error *err);
void transcoder_free(transcoder *t);
/* Writes a whole tensor. Refuses weights that its format cannot hold. */
bool transcode(transcoder *t, const planned_tensor *tensor, const hf_source *source, gguf_writer *writer,
               sluice_error *err);

#endif
