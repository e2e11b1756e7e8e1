/* Timing a device on the typical shapes of an op: those of Qwen3-30B-A3B, or Qwen3.5-35B-A3B's where it lacks
 * the op. */
#ifndef SLUICE_DEVICE_WORKLOAD_H
#define SLUICE_DEVICE_WORKLOAD_H

#include "device/devices.h"

typedef struct {
    sluice_op_kind kind;
    uint32_t format;       /* of its weights, if it has any */
    bool prefill;          /* many tokens on the batch threads, or one on the decoding threads */
    uint64_t stream_bytes; /* of weights for one token to read from */
} workload;

/* All 0 if the device declines. */
typedef struct {
    uint32_t tokens;
    double seconds; /* of the best run */
    double operations_per_second;
    double bytes_per_second; /* weights, cache and activations */
} workload_timing;

/* Enough weights that few of them stay in the processor's caches. */
uint64_t workload_stream_bytes(void);
/* Takes about a fifth of a second: a slow device gets fewer tokens or weights. */
bool workload_time(device_set *set, const device *d, const workload *w, workload_timing *out,
                   sluice_error *err);

#endif
