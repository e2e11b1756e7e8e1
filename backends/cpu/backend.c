/* The CPU backend's plugin table. */
#include "cpu.h"
#include "levels.h"

#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static const cpu_op *const ops[SLUICE_OP_KINDS] = {[SLUICE_OP_EMBED] = &cpu_embed,
                                                   [SLUICE_OP_NORM] = &cpu_norm,
                                                   [SLUICE_OP_LINEAR] = &cpu_linear,
                                                   [SLUICE_OP_ROPE] = &cpu_rope,
                                                   [SLUICE_OP_KV_STORE] = &cpu_kv_store,
                                                   [SLUICE_OP_ATTENTION] = &cpu_attention,
                                                   [SLUICE_OP_ROUTE] = &cpu_route,
                                                   [SLUICE_OP_EXPERTS] = &cpu_experts,
                                                   [SLUICE_OP_COMBINE] = &cpu_combine,
                                                   [SLUICE_OP_SLICE] = &cpu_slice,
                                                   [SLUICE_OP_CAUSAL_CONV] = &cpu_causal_conv,
                                                   [SLUICE_OP_DELTA] = &cpu_delta};

static void explain(sluice_fault *fault, const char *reason) {
    snprintf(fault->message, sizeof fault->message, "%s", reason);
}

static void read_processor_name(char *out, size_t size) {
    char line[256], name[128] = "CPU";
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && fgets(line, sizeof line, file) && sscanf(line, "model name : %127[^\n]", name) != 1)
        continue;
    if (file)
        fclose(file);
    snprintf(out, size, "%s", name);
}

static bool enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    (void)fault;
    if (index)
        return false;
    *info = (sluice_device_info){.name = "cpu", .kind = SLUICE_DEVICE_CPU};
    read_processor_name(info->description, sizeof info->description);
    levels_list(info->variants, sizeof info->variants);
    return true;
}

static bool is_limited(int resource) {
    struct rlimit limit;
    return !getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

/* OpenBLAS maps 128 MiB for each thread, and if a ulimit forbids that it tries again for ever. */
static void avoid_openblas_if_limited(cpu_kernels *kernels) {
    if (!is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA))
        return;
    for (format_kernels *format = kernels->formats; format < kernels->formats + FORMAT_ID_LIMIT; format++)
        if (format->weight_bytes)
            format->dot_tokens = UINT32_MAX;
}

static void *open_device(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    (void)index;
    cpu_device *cpu = calloc(1, sizeof *cpu);
    if (!cpu || !levels_fill(variant, &cpu->kernels)) {
        explain(fault, cpu ? "this processor lacks that instruction level" : "out of memory");
        free(cpu);
        return NULL;
    }
    cpu->host = host;
    avoid_openblas_if_limited(&cpu->kernels);
    openblas_set_num_threads(1); /* it runs inside the host's threads */
    return cpu;
}

static bool supports(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    const char *reason = NULL;
    scratch s = {0};
    if (op->kind >= SLUICE_OP_KINDS || op->features & ~SLUICE_FEATURES_KNOWN)
        reason = "the op is newer than this backend";
    else if (ops[op->kind]->accepts)
        reason = ops[op->kind]->accepts(device, op, &s);
    if (reason)
        explain(why_not, reason);
    *scratch_bytes = s.used;
    return !reason;
}

static bool run(void *device, const sluice_op *op, sluice_fault *fault) {
    (void)fault;
    ops[op->kind]->run(device, op);
    return true;
}

const sluice_backend *sluice_plugin_entry(void) {
    static const sluice_backend backend = {.size = sizeof backend,
                                           .abi_major = SLUICE_ABI_MAJOR,
                                           .abi_minor = SLUICE_ABI_MINOR,
                                           .name = "cpu",
                                           .enumerate = enumerate,
                                           .open = open_device,
                                           .close = free,
                                           .supports = supports,
                                           .run = run};
    return &backend;
}
