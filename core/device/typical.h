/* The shapes that a workload's op is timed with. */
#ifndef SLUICE_DEVICE_TYPICAL_H
#define SLUICE_DEVICE_TYPICAL_H

#include "device/workload.h"

enum { WIDTH = 2048, HIDDEN = 768, USED = 8, HEADS = 32, FULL_SIZE = 16 };

typedef struct {
    sluice_op op; /* without buffers */
    uint32_t tokens, depth;
    double activation_bytes;
} typical_op;

/* With `size` / FULL_SIZE of a prompt's tokens, or of the weights that one token reads. */
void typical_shape(typical_op *t, const workload *w, uint32_t size);

#endif
