/* Floats to the formats that convert and synth write. */
#ifndef SLUICE_CONVERT_ENCODE_H
#define SLUICE_CONVERT_ENCODE_H

#include "formats/format.h"

typedef struct {
    uint32_t format;
    float limit; /* of a weight's magnitude */
    /* `count` is a whole number of blocks. */
    void (*encode)(const float *weights, uint8_t *out, size_t count);
} encoder;

/* NULL for a format that no file type uses. */
const encoder *encoder_find(uint32_t format);

#endif
