/* The kernel that decodes rows, and the embed op. */
#include "ops.cuh"
#include "products/decode.cuh"

enum : uint32_t { MOST_WARPS = 8 };
constexpr float LARGEST_E4M3 = 448;

DEVICE_FN void store_eight(const decoding &job, uint32_t first, const float (&x)[8], float factor) {
    uint8_t *row = job.to[blockIdx.x];
    auto bf16 = [&](int i) { return bf16x2_from_floats(x[i], x[i + 1]); };
    auto e4m3 = [&](int i) { return (uint32_t)e4m3x2_from_floats(x[i] * factor, x[i + 1] * factor); };
    if (job.type == ELEMENT_BF16) {
        ((uint4 *)row)[first / 8] = make_uint4(bf16(0), bf16(2), bf16(4), bf16(6));
    } else if (job.type == ELEMENT_E4M3) {
        ((uint2 *)row)[first / 8] = make_uint2(e4m3(0) | e4m3(2) << 16, e4m3(4) | e4m3(6) << 16);
    } else {
        store_four((float *)row, first, job.width, make_float4(x[0], x[1], x[2], x[3]));
        store_four((float *)row, first + 4, job.width, make_float4(x[4], x[5], x[6], x[7]));
    }
}

DEVICE_FN float block_largest(float value) {
    float *partial = shared_memory<float>();
    value = warp_max(value);
    if (lane_index() == 0)
        partial[warp_index()] = value;
    sync_block();
    for (uint32_t warp = 0; warp < blockDim.x / WARP; warp++)
        value = fmaxf(value, partial[warp]);
    return value;
}

/* A block for each row. For E4M3 it is decoded twice, the first time to find its scale. */
KERNEL(MOST_WARPS *WARP) decode_row(const __grid_constant__ decoding job) {
    await_earlier_kernels();
    uint32_t index = smaller(blockIdx.x, job.count - 1), width = blockIdx.x < job.count ? job.width : 0;
    if (job.ids.data || job.members)
        index = job.members ? job.members[index].token : *job.ids[index];
    const uint8_t *row = job.from.row(index, 0);
    float scale = 1;
    NO_UNROLL
    for (int pass = job.type != ELEMENT_E4M3; pass < 2; pass++) {
        float largest = 0x1p-100f;
        for (uint32_t first = threadIdx.x * 8; first < job.padded_width; first += blockDim.x * 8) {
            float x[8] = {};
            decode_eight(job.from.format, row, first, width, x);
            if (pass)
                store_eight(job, first, x, __fdividef(1, scale));
            UNROLL
            for (float value : x)
                largest = fmaxf(largest, fabsf(value));
        }
        if (!pass)
            scale = block_largest(largest) * (1 / LARGEST_E4M3);
    }
    if (job.type == ELEMENT_E4M3 && threadIdx.x == 0)
        job.scales[blockIdx.x] = scale;
}

void decode(cuda_device &device, const decoding &job) {
    uint32_t warps = smaller(divide_up(job.padded_width, CHUNK), MOST_WARPS);
    launch(device, "decode_row", decode_row, {job.padded_count, warps * WARP, MOST_WARPS * sizeof(float)},
           job);
}

bool supports_embed(cuda_device &, const sluice_op &op, uint64_t &, sluice_fault *why_not) {
    return fits_matrix(op.embed.table, why_not);
}

void run_embed(cuda_device &device, const sluice_op &any) {
    const sluice_embed_op &op = any.embed;
    uint32_t width = op.out.shape[0], tokens = op.out.shape[1];
    decode(device, {matrix_of(op.table), width, tokens, rows_of<const int32_t>(op.ids), nullptr, ELEMENT_F32,
                    rows_of<uint8_t>(op.out), width, tokens, nullptr});
}
