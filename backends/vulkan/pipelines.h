/* The kernels, and the pipelines that are made of them as ops need them. */
#ifndef SLUICE_VULKAN_PIPELINES_H
#define SLUICE_VULKAN_PIPELINES_H

#include "gpu.h"

/* One for each file shaders/NAME.comp. */
typedef enum {
    KERNEL_ATTENTION_MATRICES,
    KERNEL_ATTENTION_PLAIN,
    KERNEL_CAUSAL_CONV,
    KERNEL_COMBINE,
    KERNEL_DELTA,
    KERNEL_DELTA_NORM,
    KERNEL_EMBED,
    KERNEL_KV_STORE,
    KERNEL_MERGE,
    KERNEL_NORM,
    KERNEL_PREPARE,
    KERNEL_ROPE,
    KERNEL_ROUTE,
    KERNEL_SLICE,
    KERNEL_SORT,
    KERNEL_SUM,
    KERNEL_TILE_DOTS,
    KERNEL_TILE_FLOATS,
    KERNEL_TILE_MATRICES,
    KERNEL_VECTOR,
    KERNELS
} kernel_name;

enum { MOST_PARAMETER_BYTES = 128 };

/* A kernel with its constants. */
#define SETTING_FIELD(id, name, NAME) uint32_t name;
typedef struct {
    EACH_SETTING(SETTING_FIELD)
    uint32_t name; /* kernel_name */
} kernel;

/* With the device's usual workgroup, and no other constants yet. */
static inline kernel kernel_for(const gpu *g, kernel_name name) {
    return (kernel){.name = name, .threads = g->adapter.threads, .subgroup = g->adapter.subgroup};
}

bool pipelines_open(gpu *g, sluice_fault *fault);
/* Has the host remember what the driver has compiled, if any of that is new. */
void pipelines_save(gpu *g);
void pipelines_close(gpu *g);
/* Makes the pipeline if need be. Unless `list` is NULL, binds it there with its parameters. */
bool pipelines_bind(gpu *g, command_list *list, const kernel *k, const void *parameters, uint32_t bytes,
                    sluice_fault *fault);

#endif
