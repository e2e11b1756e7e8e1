/* Rotary position embedding: how far each pair turns per token, with every kind of scaling folded in. */
#ifndef SLUICE_MODELS_ROPE_H
#define SLUICE_MODELS_ROPE_H

#include "models/dimensions.h"

typedef struct {
    uint32_t pairs;
    double magnitude;
    double frequencies[MAX_HEAD_SIZE / 2];
    const gguf_tensor *divisors; /* the tensor that scaled the frequencies, if any */
} rope_table;

/* One table for the layers that see everything, and one for those with a window. */
void rope_read(key_reader *keys, const dimensions *d, rope_table ropes[CACHE_KINDS]);
/* One row of the rope op's `turns`. */
void rope_turns(const rope_table *rope, int32_t position, float *turns);

#endif
