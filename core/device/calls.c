/* Calls on one open device. */
#include "device/devices.h"

#include "ops/ops.h"

#include <string.h>
#include <sys/stat.h>

bool device_supports(const device *d, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    *scratch_bytes = 0;
    *why_not = (sluice_fault){0};
    if (d->backend->supports(d->handle, op, scratch_bytes, why_not))
        return true;
    *scratch_bytes = 0;
    const char *reason = fault_text(why_not);
    memmove(why_not->message, reason, strlen(reason) + 1);
    return false;
}

bool device_run(const device *d, const sluice_op *op, sluice_error *err) {
    sluice_fault fault = {0};
    return d->backend->run(d->handle, op, &fault) ||
           FAIL(err, "the device %s failed to run %s: %s", d->info.name, op_describe(op->kind)->name,
                fault_text(&fault));
}

bool device_failed(const device *d, const char *doing, sluice_fault *fault, sluice_error *err) {
    return FAIL(err, "the device %s failed to %s: %s", d->info.name, doing, fault_text(fault));
}

const char *device_fingerprint(arena *memory, const device *d) {
    sluice_error ignored;
    struct stat file;
    if (stat(d->plugin_path, &file))
        return NULL;
    return arena_printf(memory, &ignored, "%s\n%s %jd %jd %jd.%ld\n%s\n%s\n%s", sluice_version(),
                        d->plugin_path, (intmax_t)file.st_ino, (intmax_t)file.st_size,
                        (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec, d->info.name,
                        d->info.description, d->variant ? d->variant : "");
}
