/* Matching the planned tensors with a checkpoint's, and the reverse. */
#ifndef SLUICE_CONVERT_HF_CHECKPOINT_H
#define SLUICE_CONVERT_HF_CHECKPOINT_H

#include "convert/hf_config.h"
#include "convert/hf_matrix.h"

typedef struct {
    const hf_place *place;
    hf_matrix *matrices; /* as many as the planned tensor has */
} hf_source;

typedef struct {
    hf_config config;
    safetensors *files;
    planned_tensor *tensors;
    hf_source *sources; /* for each of them */
    size_t count;
    arena memory;
} hf_checkpoint;

/* Fails, naming the tensor, if one is missing, of the wrong shape or left over. Close it even then. */
bool hf_checkpoint_open(const char *folder, const mix *type, hf_checkpoint *out, sluice_error *err);
void hf_checkpoint_close(hf_checkpoint *checkpoint);

#endif
