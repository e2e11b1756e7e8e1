/* Where the weights lie while a model runs: in the file's mapping, or in a copy that replaces it. */
#ifndef SLUICE_WEIGHTS_RESIDENCE_H
#define SLUICE_WEIGHTS_RESIDENCE_H

#include "base/region.h"
#include "weights/gguf.h"

typedef struct {
    const uint8_t **shards; /* the address of each */
    region copy;
} residence;

/* Copies and locks only the tensors that are `needed`. Call residence_free even after a failure. */
bool residence_init(residence *r, const gguf *file, const bool *needed, bool copy, bool lock,
                    sluice_error *err);
void residence_free(residence *r);

#endif
