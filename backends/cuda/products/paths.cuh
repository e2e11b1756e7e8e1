/* The two paths of a large product, the backend's own kernels and cuBLAS, and the choice between them. */
#ifndef SLUICE_CUDA_PATHS_CUH
#define SLUICE_CUDA_PATHS_CUH

#include "products/cublas.cuh"
#include "products/decode.cuh"

enum : uint32_t { KEPT_CHOICES = 128, SHARES_PER_DOWNLOAD = 1024 };

struct choice {
    char shape[96];
    bool library;
};

struct product_state {
    const struct variant *variant;
    size_t scratch_budget; /* a large op is cut into pieces whose intermediates fit in about this */
    element operands;      /* of cuBLAS */
    cublas library;        /* all zeros if it is not used */
    share *downloaded;     /* SHARES_PER_DOWNLOAD, in pinned host memory */
    cudaEvent_t started, ended;
    choice choices[KEPT_CHOICES];
    uint32_t choices_made;
};

/* Whether cuBLAS may get this linear or experts op. If not, it gets none with fewer tokens either. */
bool may_use_library(const cuda_device &device, const sluice_op &op);

typedef void own_path(cuda_device &device, const sluice_op &op);
typedef bool library_path(cuda_device &device, const sluice_op &op, sluice_fault *fault);
void run_faster_path(cuda_device &device, const sluice_op &op, own_path *own, library_path *library);

/* library.cu: the paths through cuBLAS, and the scratch that they need. */
library_path linear_through_library, experts_through_library;
uint64_t library_scratch_bytes(const cuda_device &device, const sluice_op &op);

enum : uint32_t { ROW_THREADS = 256 };

/* For a kernel whose threads take four columns at a time. */
inline launch_shape block_for_each_row(uint32_t width, uint32_t count) {
    return {count, smaller(round_up(divide_up(width, 4), WARP), ROW_THREADS)};
}

/* linear.cu and experts.cu: what both paths of an op have in common. */
part part_of(const sluice_projection &p);
part expert_part(const sluice_tensor &weight, const sluice_tensor &bias, rows<float> out);
routing count_routes(const sluice_experts_op &op);
void find_routes(const sluice_experts_op &op, routing &r);
/* In place, in `gate`. */
void activate_rows(cuda_device &device, uint32_t kind, rows<float> gate, rows<float> up, uint32_t width,
                   uint32_t count);
/* A `summing`, as a kernel of its own. */
void sum_pairs(cuda_device &device, const sluice_experts_op &op, const routing &r, rows<float> partial);

#endif
