/* The kernel that normalises and packs activations ahead of a product. */
#include "products/inputs.cuh"

enum : uint32_t { MOST_WARPS = 8 };

KERNEL(MOST_WARPS *WARP) prepare_row(const __grid_constant__ product_input input) {
    await_earlier_kernels();
    prepared_rows to = {};
    if (input.norm)
        to.normalised.data = input.normalised[blockIdx.x];
    if (input.packed.data)
        to.packed.data = input.packed[blockIdx.x];
    prepare_rows(input, blockIdx.x, 1, to, shared_memory<float>());
}

void prepare_input(cuda_device &device, const product_input &input) {
    uint32_t chunks = divide_up(input.width, CHUNK);
    if (input.norm || input.packed.data)
        launch(device, "prepare_row", prepare_row,
               {input.count, smaller(chunks, MOST_WARPS) * WARP, input.norm ? chunks * sizeof(float) : 0},
               input);
}
