/* A device that runs norms, and fails once: at the call that the variable FLAKY_CALL counts from 1.
 * It also hangs while the file that FLAKY_GATE names is there and empty, and fails while it is not empty. */
#include "sluice_plugin.h"

#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    (void)fault;
    *info = (sluice_device_info){.name = "flaky", .kind = SLUICE_DEVICE_GPU};
    return index == 0;
}

static void *open_device(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    (void)host, (void)index, (void)variant, (void)fault;
    const char *call = getenv("FLAKY_CALL");
    long *calls_left = malloc(sizeof *calls_left);
    if (calls_left)
        *calls_left = call ? strtol(call, NULL, 10) : 0;
    return calls_left;
}

static bool supports(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    (void)device, (void)scratch_bytes;
    *why_not = (sluice_fault){"only norm is implemented"};
    return op->kind == SLUICE_OP_NORM && !op->features;
}

static bool passes_gate(void) {
    const char *path = getenv("FLAKY_GATE");
    for (struct stat gate; path && !stat(path, &gate); usleep(10000))
        if (gate.st_size)
            return false;
    return true;
}

static bool run(void *device, const sluice_op *op, sluice_fault *fault) {
    const sluice_norm_op *norm = &op->norm;
    const float *weight = sluice_row(&norm->weight, 0, 0);
    bool fails = --*(long *)device == 0 || !passes_gate();
    size_t width = norm->x.shape[0];
    for (size_t row = 0; row < norm->x.shape[1]; row++) {
        const float *x = sluice_row(&norm->x, row, 0);
        float *out = sluice_row(&norm->out, row, 0), squares = 0;
        for (size_t i = 0; i < width; i++)
            squares += x[i] * x[i];
        for (size_t i = 0; i < width; i++)
            out[i] = fails ? NAN : x[i] * weight[i] / sqrtf(squares / (float)width + norm->epsilon);
    }
    *fault = (sluice_fault){"the cable fell out"};
    return !fails;
}

const sluice_backend *sluice_plugin_entry(void) {
    static const sluice_backend table = {.size = sizeof table,
                                         .abi_major = SLUICE_ABI_MAJOR,
                                         .abi_minor = SLUICE_ABI_MINOR,
                                         .name = "flaky",
                                         .enumerate = enumerate,
                                         .open = open_device,
                                         .close = free,
                                         .supports = supports,
                                         .run = run};
    return &table;
}
