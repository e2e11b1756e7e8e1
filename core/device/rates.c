/* Measures a device's rates, and remembers them for each device, variant, thread count and plugin file. */
#include "device/rates.h"

#include "base/memo.h"
#include "device/machine_file.h"
#include "device/workload.h"
#include "formats/format.h"

/* NULL if there is none. */
static const char *memo_key(arena *memory, const device_set *set, const device *d) {
    sluice_error ignored;
    const char *fingerprint = device_fingerprint(memory, d);
    return fingerprint ? arena_printf(memory, &ignored, "rates %s\n%d %d", fingerprint,
                                      devices_threads(set, false), devices_threads(set, true))
                       : NULL;
}

static bool measure(device_set *set, const device *d, device_rates *out, sluice_error *err) {
    const workload products = {SLUICE_OP_LINEAR, FORMAT_Q4_K, .prefill = true};
    const workload attention = {SLUICE_OP_ATTENTION, .prefill = true};
    const workload stream = {SLUICE_OP_LINEAR, FORMAT_Q4_K, .stream_bytes = workload_stream_bytes()};
    workload_timing timings[3];
    *out = (device_rates){0};
    if (!workload_time(set, d, &products, &timings[0], err) ||
        !workload_time(set, d, &attention, &timings[1], err) ||
        !workload_time(set, d, &stream, &timings[2], err))
        return false;
    *out = (device_rates){.operations_per_second = timings[0].operations_per_second,
                          .attention_operations_per_second = timings[1].operations_per_second,
                          .bytes_per_second = timings[2].bytes_per_second};
    return !d->memory || device_measure_link(set, d, out, err);
}

bool device_measure(device_set *set, const device *d, device_rates *out, sluice_error *err) {
    if (d->described) {
        *out = d->described->rates;
        return true;
    }
    arena memory = {0};
    const char *key = memo_key(&memory, set, d);
    bool recalled = key && memo_recall(key, out, sizeof *out) == sizeof *out;
    bool ok = recalled || measure(set, d, out, err);
    if (ok && key && !recalled)
        memo_remember(key, out, sizeof *out);
    arena_free(&memory);
    return ok;
}
