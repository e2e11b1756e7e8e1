/* Where the weights lie while a model runs: in the file's mapping, or in a copy that replaces it. */
#ifndef SLUICE_WEIGHTS_RESIDENCE_H
#define SLUICE_WEIGHTS_RESIDENCE_H

#include "base/region.h"
#include "weights/preload.h"

typedef struct {
    const uint8_t **shards; /* the address of each */
    region copy;
    preload *reading; /* or NULL */
} residence;

typedef struct {
    bool copy, lock;
    bool fits; /* in memory, so it is worth reading them all before they are used */
} residence_terms;

/* Reads, copies and locks only the tensors that are `needed`. Call residence_free even after a failure. */
bool residence_init(residence *r, const gguf *file, const bool *needed, residence_terms terms,
                    sluice_error *err);
void residence_free(residence *r);

#endif
