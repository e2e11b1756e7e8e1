/* A whole backend with one op, linear, for weights of every format. The host runs the other ops on the CPU.
 */
#include "sluice_plugin.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROWS_PER_TASK = 16 };

typedef struct {
    const sluice_host *host;
} example_device;

typedef struct {
    const sluice_host *host;
    const sluice_op *op;
    const sluice_projection *projection;
} job;

static bool refuse(sluice_fault *fault, const char *reason) {
    snprintf(fault->message, sizeof fault->message, "%s", reason);
    return false;
}

static bool example_enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    (void)fault;
    if (index > 0)
        return false;
    *info = (sluice_device_info){
        .name = "example", .description = "Plain C matrix products", .kind = SLUICE_DEVICE_OTHER};
    return true;
}

static void *example_open(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    (void)index, (void)variant;
    example_device *device = malloc(sizeof *device);
    if (device)
        device->host = host;
    else
        refuse(fault, "out of memory");
    return device;
}

static bool example_supports(void *device, const sluice_op *op, uint64_t *scratch_bytes,
                             sluice_fault *why_not) {
    if (op->kind != SLUICE_OP_LINEAR || op->features & ~SLUICE_FEATURES_KNOWN)
        return refuse(why_not, "only linear is implemented");
    /* One decoded row for each thread. */
    *scratch_bytes = sizeof(float) * op->linear.x.shape[0] * ((example_device *)device)->host->threads;
    return true;
}

static float element_or_zero(const sluice_tensor *tensor, size_t row, size_t column) {
    return sluice_present(tensor) ? ((const float *)sluice_row(tensor, row, 0))[column] : 0;
}

static void multiply_rows(void *argument, size_t task, uint32_t thread) {
    const job *j = argument;
    const sluice_projection *p = j->projection;
    const sluice_tensor *x = &j->op->linear.x;
    size_t width = x->shape[0];
    float *weights = (float *)sluice_row(&j->op->scratch, 0, 0) + thread * width;
    for (size_t row = task * ROWS_PER_TASK; row < (task + 1) * ROWS_PER_TASK && row < p->weight.shape[1];
         row++) {
        /* The host sends only formats that it can decode. */
        j->host->decode_row(p->weight.format, sluice_row(&p->weight, row, 0), weights, width);
        for (size_t token = 0; token < x->shape[1]; token++) {
            const float *in = sluice_row(x, token, 0);
            float *out = sluice_row(&p->out, token, 0), sum = 0;
            for (size_t i = 0; i < width; i++)
                sum += weights[i] * in[i];
            out[row] = sum + element_or_zero(&p->bias, 0, row) + element_or_zero(&p->residual, token, row);
        }
    }
}

static bool example_run(void *device, const sluice_op *op, sluice_fault *fault) {
    (void)fault;
    const sluice_host *host = ((example_device *)device)->host;
    for (uint32_t i = 0; i < op->linear.count; i++) {
        job j = {host, op, &op->linear.projections[i]};
        size_t tasks = (j.projection->weight.shape[1] + ROWS_PER_TASK - 1) / ROWS_PER_TASK;
        host->parallel_for(host, tasks, multiply_rows, &j);
    }
    return true;
}

const sluice_backend *sluice_plugin_entry(void) {
    static const sluice_backend table = {
        .size = sizeof table,
        .abi_major = SLUICE_ABI_MAJOR,
        .abi_minor = SLUICE_ABI_MINOR,
        .name = "example",
        .enumerate = example_enumerate,
        .open = example_open,
        .close = free,
        .supports = example_supports,
        .run = example_run,
    };
    return &table;
}
