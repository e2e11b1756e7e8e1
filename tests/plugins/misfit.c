/* A plugin that takes no op, and breaks whichever rule of loading the variable MISFIT names. */
#include "sluice_extensions.h"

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
    if (is("one-gpu-twice")) {
        *info = (sluice_device_info){.variants = "fast,slow", .identity = {7}, .only_if_named = index == 2};
        info->identity[15] = index == 2;
        return index < 3 && snprintf(info->name, sizeof info->name, "misfit%u", index) > 0;
    }
    if (is("no-driver") || is("no-device") || (index > 0 && !is("twins") && !is("endless")))
        return false;
    *info = (sluice_device_info){"misfit", "not UTF-8: \xff", "fast,slow", .kind = SLUICE_DEVICE_GPU};
    info->only_if_named = is("shy");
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

/* MISFIT is "short-TABLE", "empty-TABLE" or "only-TABLE". No call in these tables is ever made. */
static const void *extension(void *device, const char *name, uint32_t version) {
    (void)device, (void)version;
    static struct {
        uint32_t size;
        void (*calls[5])(void);
    } whole = {sizeof whole, {abort, abort, abort, abort, abort}}, cut = {8, {0}},
      empty = {sizeof empty, {0}};
    const char *mode = getenv("MISFIT");
    char flaw[8], table[16];
    if (!mode || sscanf(mode, "%7[a-z]-%15s", flaw, table) != 2)
        return NULL;
    bool chosen = !strcmp(name, table);
    if (!strcmp(flaw, "short"))
        return chosen ? &cut : &whole;
    if (!strcmp(flaw, "empty"))
        return chosen ? &empty : &whole;
    return !strcmp(flaw, "only") && chosen ? &whole : NULL;
}

const sluice_backend *sluice_plugin_entry(void) {
    static sluice_backend table = {
        .name = "misfit", .enumerate = enumerate, .open = open_device, .close = free, .supports = supports};
    table.size = is("short") ? offsetof(sluice_backend, run) : sizeof table;
    table.abi_major = SLUICE_ABI_MAJOR + is("other-major");
    table.abi_minor = SLUICE_ABI_MINOR + 5;
    table.extension = extension;
    /* A table that ends before `extension`. What lies after it must not be read. */
    if (is("empty-memory") && getenv("MISFIT_WITHOUT_EXTENSIONS"))
        table.size = offsetof(sluice_backend, extension);
    table.run = is("no-run") ? NULL : run;
    return is("no-table") ? NULL : &table;
}
