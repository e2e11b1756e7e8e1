/* What each op's file gives the backend table. */
#ifndef SLUICE_CUDA_OPS_CUH
#define SLUICE_CUDA_OPS_CUH

#include "device.cuh"

/* X(name, NAME) */
#define CUDA_OPS(X)             \
    X(embed, EMBED)             \
    X(linear, LINEAR)           \
    X(route, ROUTE)             \
    X(experts, EXPERTS)         \
    X(norm, NORM)               \
    X(rope, ROPE)               \
    X(kv_store, KV_STORE)       \
    X(attention, ATTENTION)     \
    X(combine, COMBINE)         \
    X(slice, SLICE)             \
    X(causal_conv, CAUSAL_CONV) \
    X(delta, DELTA)

/* As the backend's `supports` and `run`, with the GPU current. A run's failure goes through `check`. */
#define DECLARE_OP(name, NAME)                                                              \
    bool supports_##name(cuda_device &device, const sluice_op &op, uint64_t &scratch_bytes, \
                         sluice_fault *why_not);                                            \
    void run_##name(cuda_device &device, const sluice_op &op);
CUDA_OPS(DECLARE_OP)
#undef DECLARE_OP

/* A fusion looks at the first of `count` ops of a recording. It launches some of them as fewer kernels and
 * returns how many, or launches nothing and returns 0. Every output must still be written, and may lie where
 * an input, output or scratch of an earlier one of those ops does. */
size_t fuse_products(cuda_device &device, const sluice_op *ops, size_t count);
size_t fuse_heads(cuda_device &device, const sluice_op *ops, size_t count);

/* The variants of a GPU of this compute capability, as sluice_device_info lists them. */
const char *product_variants(int arch);
/* Sets device.products, once all else is open. `variant` is NULL for the first. */
bool open_products(cuda_device &device, const char *variant, sluice_fault *fault);
/* Also after open_products has failed or was never called. */
void close_products(cuda_device &device);

#endif
