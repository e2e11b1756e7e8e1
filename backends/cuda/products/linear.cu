/* The linear op, alone or fused with the norm before it and the route after it. */
#include "ops.cuh"
#include "products/paths.cuh"
#include "products/route.cuh"

part part_of(const sluice_projection &p) {
    return {matrix_of(p.weight), rows_of<const float>(p.bias), rows_of<const float>(p.residual),
            rows_of(p.out)};
}

static rows<uint8_t> make_room(const sluice_linear_op &op, carver &scratch) {
    for (uint32_t i = 0; i < op.count; i++)
        if (!is_float_format(op.projections[i].weight.format))
            return scratch.take_rows<uint8_t>(op.x.shape[1], packed_bytes(op.x.shape[0]));
    return {};
}

bool supports_linear(cuda_device &device, const sluice_op &op, uint64_t &scratch_bytes,
                     sluice_fault *why_not) {
    carver measure = {};
    make_room(op.linear, measure);
    scratch_bytes =
        larger(measure.bytes(), may_use_library(device, op) ? library_scratch_bytes(device, op) : 0);
    bool fits = fits_matrix(op.linear.x, why_not);
    for (uint32_t i = 0; fits && i < op.linear.count; i++)
        fits = fits_matrix(op.linear.projections[i].weight, why_not);
    return fits;
}

static product describe(const sluice_op &any) {
    const sluice_linear_op &op = any.linear;
    carver scratch = carve(any);
    product p = {};
    p.tokens = op.x.shape[1], p.count = op.count;
    for (uint32_t i = 0; i < op.count; i++)
        p.parts[i] = part_of(op.projections[i]);
    p.input = input_of(rows_of<const float>(op.x), op.x.shape[0], p.tokens, make_room(op, scratch));
    return p;
}

static void linear_with_own_kernels(cuda_device &device, const sluice_op &op) {
    product p = describe(op);
    uint32_t tile_tokens = MOST_TILE_TOKENS;
    for (uint32_t i = 0; i < p.count; i++)
        if (!is_float_format(p.parts[i].weight.format))
            tile_tokens = smaller(tile_tokens, tile_tokens_for(device, p.parts[i].weight));
    multiply(device, p, p.tokens <= THIN_TOKENS, tile_tokens);
}

void run_linear(cuda_device &device, const sluice_op &op) {
    run_faster_path(device, op, linear_with_own_kernels, linear_through_library);
}

/* Fused, some blocks read the norm's input, or write its output, while others finish their products. */
static bool can_take_norm(const sluice_norm_op &norm, const sluice_op &any) {
    const sluice_linear_op &op = any.linear;
    bool can = same_rows(norm.out, op.x) && !overlap(any.scratch, norm.x);
    for (uint32_t i = 0; i < op.count; i++)
        can =
            can && !overlap(op.projections[i].out, norm.x) && !overlap(op.projections[i].residual, norm.out);
    return can;
}

size_t fuse_products(cuda_device &device, const sluice_op *ops, size_t count) {
    size_t norms = ops->kind == SLUICE_OP_NORM;
    const sluice_op *linear = ops + norms;
    if (norms == count || linear->kind != SLUICE_OP_LINEAR || linear->linear.x.shape[1] > THIN_TOKENS ||
        (norms && !can_take_norm(ops->norm, *linear)))
        return 0;
    product p = describe(*linear);
    if (norms) {
        p.input.x = rows_of<const float>(ops->norm.x), p.input.normalised = rows_of(ops->norm.out);
        p.input.norm = address_of<const float>(ops->norm.weight), p.input.epsilon = ops->norm.epsilon;
    }
    size_t routes = norms + 1 < count && linear[1].kind == SLUICE_OP_ROUTE && p.count == 1 &&
                    same_rows(linear[1].route.logits, linear->linear.projections[0].out);
    if (routes)
        p.then_route = route_job_of(linear[1].route);
    multiply(device, p, true, 0);
    return norms + 1 + routes;
}
