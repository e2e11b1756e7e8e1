/* How fast a device is, for the planner. */
#ifndef SLUICE_DEVICE_RATES_H
#define SLUICE_DEVICE_RATES_H

#include "device/devices.h"

/* Each is 0 if the device declines the op that measures it. */
typedef struct {
    double operations_per_second;           /* linear over Q4_K weights and many tokens */
    double attention_operations_per_second; /* attention for a prompt */
    double bytes_per_second;                /* linear for one token, over weights beyond the caches */
    /* These are 0 for a device that works on host memory. */
    double link_bytes_per_second; /* a large copy from staging memory */
    double round_trip_seconds;    /* a small copy to the device and back, waited for */
    double op_seconds;            /* each of many tiny ops that are queued together */
} device_rates;

/* Takes under a second, and nothing once the result is in the cache folder or if the device is described. */
bool device_measure(device_set *set, const device *d, device_rates *out, sluice_error *err);
/* Its part that sets the last three rates, for a device with memory. */
bool device_measure_link(const device_set *set, const device *d, device_rates *out, sluice_error *err);

#endif
