/* Measures a device's rates, and keeps them in the cache folder: one line in a file for each device, variant
 * and thread count. The line ends with a hash of the rates and of the plugin file's identity, so a damaged
 * file and a rebuilt plugin are both just a miss. */
#include "device/rates.h"

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "device/workload.h"
#include "formats/format.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

typedef struct {
    arena memory;
    const char *path;
    uint64_t identity;
} cache_entry;

static bool find_entry(const device_set *set, const device *d, cache_entry *entry, sluice_error *err) {
    struct stat status;
    if (stat(d->plugin_path, &status))
        return FAIL_ERRNO(err, "cannot read %s", d->plugin_path);
    const int64_t identity[] = {(int64_t)status.st_ino, status.st_size, status.st_mtim.tv_sec,
                                status.st_mtim.tv_nsec};
    entry->identity = XXH3_64bits(identity, sizeof identity);
    const char *key = arena_printf(&entry->memory, err, "%s\n%s\n%s\n%d %d %s", d->plugin_path,
                                   d->info.description, d->variant ? d->variant : "",
                                   devices_threads(set, false), devices_threads(set, true), sluice_version());
    const char *name = key ? arena_printf(&entry->memory, err, "rates/%s-%016" PRIx64, d->info.name,
                                          XXH3_64bits(key, strlen(key)))
                           : NULL;
    entry->path = name ? paths_cache(&entry->memory, name, err) : NULL;
    return entry->path;
}

static const char *spell(cache_entry *entry, const device_rates *rates, sluice_error *err) {
    return arena_printf(&entry->memory, err, "%.0f %.0f %.0f %016" PRIx64 "\n", rates->operations_per_second,
                        rates->attention_operations_per_second, rates->bytes_per_second,
                        XXH3_64bits_withSeed(rates, sizeof *rates, entry->identity));
}

static bool recall(cache_entry *entry, device_rates *out) {
    sluice_error ignored;
    buffer text = {0};
    bool found = file_read(entry->path, 256, &text, &ignored) && text.size;
    if (found) {
        char *rest = text.data;
        out->operations_per_second = strtod(rest, &rest);
        out->attention_operations_per_second = strtod(rest, &rest);
        out->bytes_per_second = strtod(rest, &rest);
        const char *expected = spell(entry, out, &ignored);
        found = expected && !strcmp(text.data, expected);
    }
    buffer_free(&text);
    return found;
}

static bool remember(cache_entry *entry, const device_rates *rates, sluice_error *err) {
    const char *text = spell(entry, rates, err);
    return text && paths_replace(entry->path, text, err);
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
    /* Whole numbers come back from the cache unchanged. */
    *out = (device_rates){.operations_per_second = ceil(timings[0].operations_per_second),
                          .attention_operations_per_second = ceil(timings[1].operations_per_second),
                          .bytes_per_second = ceil(timings[2].bytes_per_second)};
    return true;
}

bool device_measure(device_set *set, const device *d, device_rates *out, sluice_error *err) {
    cache_entry entry = {0};
    sluice_error miss;
    bool cacheable = find_entry(set, d, &entry, &miss), recalled = cacheable && recall(&entry, out);
    bool ok = recalled || measure(set, d, out, err);
    if (ok && !recalled && !(cacheable && remember(&entry, out, &miss)))
        log_line(SLUICE_LOG_DEBUG, "the rates of %s are not cached: %s", d->info.name, miss.message);
    arena_free(&entry.memory);
    return ok;
}
