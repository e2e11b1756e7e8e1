/* Products of float formats with many tokens, in F32 throughout. Routers need that; large F16 and BF16
 * matrices are usually faster through cuBLAS. */
#include "products/product.cuh"

enum : uint32_t { THREADS = 128, ROWS = 64, TOKENS = FEWEST_TILE_TOKENS, DEPTH = WARP, PITCH = DEPTH + 4 };

/* A step is DEPTH columns of the block's weights and then of its tokens. A thread fetches one column of every
 * fourth of those lines, and multiplies every 16th row by every 8th token. */
enum : uint32_t { WARPS = THREADS / WARP, OWN_ROWS = ROWS / WARPS, OWN_LINES = (ROWS + TOKENS) / WARPS };

struct float_tile {
    const uint8_t *lines[ROWS + TOKENS];
    member members[TOKENS];
    alignas(16) float values[ROWS + TOKENS][PITCH];
};

/* Leaves halves as bits, since converting them would wait for the loads. */
DEVICE_FN void fetch(const float_tile &t, uint32_t format, uint32_t column, uint32_t width,
                     uint32_t (&bits)[OWN_LINES]) {
    UNROLL
    for (uint32_t i = 0; i < OWN_LINES; i++) {
        const uint8_t *line = t.lines[i * WARPS + warp_index()];
        bits[i] = 0;
        if (column < width && (i >= OWN_ROWS || format == FORMAT_F32))
            bits[i] = ((const uint32_t *)line)[column];
        else if (column < width)
            bits[i] = ((const uint16_t *)line)[column];
    }
}

DEVICE_FN void multiply_step(const float_tile &t, float (&sums)[4][4]) {
    UNROLL
    for (uint32_t k = 0; k < DEPTH; k += 4) {
        float4 w[4], x[4];
        UNROLL
        for (uint32_t i = 0; i < 4; i++) {
            w[i] = *(const float4 *)&t.values[threadIdx.x % 16 + 16 * i][k];
            x[i] = *(const float4 *)&t.values[ROWS + threadIdx.x / 16 + 8 * i][k];
        }
        UNROLL
        for (uint32_t i = 0; i < 16; i++) {
            const float4 &a = w[i % 4], &b = x[i / 4];
            float &sum = sums[i / 4][i % 4];
            sum = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
        }
    }
}

DEVICE_FN void find_lines(float_tile &t, const product &p, const matrix &weight, share s,
                          uint32_t first_row) {
    if (threadIdx.x < ROWS)
        t.lines[threadIdx.x] = weight.row(smaller(first_row + threadIdx.x, weight.rows - 1), s.matrix);
    if (threadIdx.x < TOKENS) {
        member m = t.members[threadIdx.x] = member_at(p.routes.members, s, threadIdx.x);
        t.lines[ROWS + threadIdx.x] = (const uint8_t *)p.input.x[p.input.by_pair ? m.pair : m.token];
    }
    sync_block();
}

KERNEL(THREADS) float_tile_product(const __grid_constant__ product p, uint32_t slabs) {
    await_earlier_kernels();
    share s = share_of_tile(p, blockIdx.x / slabs, TOKENS);
    if (!s.count)
        return;
    uint32_t first_row, bits[OWN_LINES];
    const part &of = p.parts[find_part(p, blockIdx.x % slabs, ROWS, first_row)];
    const uint32_t format = of.weight.format, width = p.input.width;
    float_tile &t = *shared_memory<float_tile>();
    find_lines(t, p, of.weight, s, first_row);
    fetch(t, format, lane_index(), width, bits);
    float sums[4][4] = {};
    for (uint32_t column = 0; column < width; column += DEPTH) {
        UNROLL
        for (uint32_t i = 0; i < OWN_LINES; i++)
            t.values[i * WARPS + warp_index()][lane_index()] = i >= OWN_ROWS || format == FORMAT_F32
                                                                   ? __uint_as_float(bits[i])
                                                                   : widen_half(format, bits[i]);
        sync_block();
        fetch(t, format, column + DEPTH + lane_index(), width, bits);
        multiply_step(t, sums);
        sync_block();
    }
    UNROLL
    for (uint32_t i = 0; i < 16; i++) {
        uint32_t row = first_row + threadIdx.x % 16 + i % 4 * 16, token = threadIdx.x / 16 + i / 4 * 8;
        if (row < of.weight.rows && token < s.count)
            of.out[t.members[token].pair][row] =
                sums[i / 4][i % 4] + (of.bias.data ? of.bias[s.matrix][row] : 0) +
                (of.residual.data ? of.residual[t.members[token].token][row] : 0);
    }
}

void multiply_float_tiles(cuda_device &device, const product &p) {
    uint32_t slabs = count_slabs(p, ROWS);
    launch(device, "float_tile_product", float_tile_product,
           {slabs * count_tiles(p, TOKENS), THREADS, sizeof(float_tile)}, p, slabs);
}
