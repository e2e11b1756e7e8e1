/* The ops that read weight matrices. */
#include "ops.cuh"

#define DECLINE(name)                                                                           \
    bool supports_##name(cuda_device &, const sluice_op &, uint64_t &, sluice_fault *why_not) { \
        return refuse(why_not, "it has no kernel for this op");                                 \
    }                                                                                           \
    void run_##name(cuda_device &, const sluice_op &) {}
DECLINE(embed)
DECLINE(linear)
DECLINE(route)
DECLINE(experts)

size_t fuse_products(cuda_device &, const sluice_op *, size_t) {
    return 0;
}

const char *product_variants(int) {
    return "";
}

bool open_products(cuda_device &, const char *, sluice_fault *) {
    return true;
}

void close_products(cuda_device &) {}
