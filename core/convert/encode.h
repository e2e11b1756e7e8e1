/* Floats to the formats that convert and synth write. */
#ifndef SLUICE_CONVERT_ENCODE_H
#define SLUICE_CONVERT_ENCODE_H

#include "base/common.h"
#include "formats/format.h"

typedef struct {
    uint32_t format;
    float limit; /* of a weight's magnitude */
    /* `count` is a whole number of blocks. */
    void (*encode)(const float *weights, uint8_t *out, size_t count);
} encoder;

/* NULL for a format that no file type uses. */
const encoder *encoder_find(uint32_t format);

/* The largest magnitude, which is not finite if any weight is not. Magnitudes are ordered as their bits are,
 * and a loop over integers vectorises. */
static inline float encode_largest(const float *weights, size_t count) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, (int32_t)(float_to_bits(weights[i]) & INT32_MAX));
    return float_from_bits((uint32_t)largest);
}

#endif
