/* The route op. */
#include "ops.cuh"
#include "products/route.cuh"

enum : uint32_t { WARPS = 4 };

KERNEL(WARPS *WARP) route_tokens(const __grid_constant__ route_job job, uint32_t tokens) {
    await_earlier_kernels();
    uint32_t token = blockIdx.x * WARPS + warp_index();
    if (token < tokens)
        route_token(job, token);
}

route_job route_job_of(const sluice_route_op &op) {
    return {rows_of<const float>(op.logits),
            rows_of<int32_t>(op.ids),
            rows_of(op.weights),
            address_of<const float>(op.bias),
            op.logits.shape[0],
            op.ids.shape[0],
            op.gating};
}

bool supports_route(cuda_device &, const sluice_op &, uint64_t &, sluice_fault *) {
    return true;
}

void run_route(cuda_device &device, const sluice_op &op) {
    uint32_t tokens = op.route.logits.shape[1];
    launch(device, "route_tokens", route_tokens, {divide_up(tokens, WARPS), WARPS * WARP},
           route_job_of(op.route), tokens);
}
