/* A plugin that takes no op, and breaks whichever rule of loading the variable MISFIT names. */
#include "sluice_plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is(const char *mode) {
    const char *chosen = getenv("MISFIT");
    return chosen && !strcmp(chosen, mode);
}

static bool enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    if (is("no-driver"))
        *fault = (sluice_fault){"the driver is not installed"};
    if (is("no-driver") || is("no-device") || (index > 0 && !is("twins") && !is("endless")))
        return false;
    *info = (sluice_device_info){"misfit", "not UTF-8: \xff", "fast,slow", SLUICE_DEVICE_GPU};
    if (is("endless"))
        snprintf(info->name, sizeof info->name, "misfit%u", index);
    if (is("comma") || is("cpu") || is("example"))
        snprintf(info->name, sizeof info->name, "%s", is("comma") ? "a,b" : getenv("MISFIT"));
    return true;
}

static void *open_device(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    (void)index;
    char line[64];
    snprintf(line, sizeof line, "opening %s with %u threads", variant, host->threads);
    host->log(host, 2, line);
    *fault = (sluice_fault){"the device is busy"};
    return is("busy") ? NULL : malloc(1);
}

/* With a reason that lacks its NUL. */
static bool supports(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    (void)device, (void)op, (void)scratch_bytes;
    memset(why_not->message, 'n', sizeof why_not->message);
    return false;
}

static bool run(void *device, const sluice_op *op, sluice_fault *fault) {
    (void)device, (void)op, (void)fault;
    return false;
}

const sluice_backend *sluice_plugin_entry(void) {
    static sluice_backend table = {
        .name = "misfit", .enumerate = enumerate, .open = open_device, .close = free, .supports = supports};
    table.size = is("short") ? offsetof(sluice_backend, run) : sizeof table;
    table.abi_major = SLUICE_ABI_MAJOR + is("other-major");
    table.abi_minor = SLUICE_ABI_MINOR + 5;
    table.run = is("no-run") ? NULL : run;
    return is("no-table") ? NULL : &table;
}
