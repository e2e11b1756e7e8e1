/* A warp's work in a thin product of block formats: strips come through shared memory, two at a time, and mma
 * takes eight tokens at once. */
#ifndef SLUICE_CUDA_THIN_STRIPS_CUH
#define SLUICE_CUDA_THIN_STRIPS_CUH

#include "products/thin.cuh"

/* A chunk of packed activations: codes of the token in column g, and steps of those in 2 t and 2 t + 1. */
struct chunk_input {
    const uint8_t *codes, *steps[2];
};

/* Only busy formats are unrolled, which keeps the kernel small. */
template <typename Family>
DEVICE_FN void multiply_chunk(const strip_layout &l, const uint32_t (&rows)[2], uint32_t table,
                              const chunk_input &x, float (&sums)[4]) {
    const origins start;
    constexpr uint32_t TOGETHER = Family::SINGLE ? CHUNK / GROUP : 1;
    NO_UNROLL
    for (uint32_t first = 0; first < CHUNK / GROUP; first += TOGETHER) {
        UNROLL
        for (uint32_t i = 0; i < TOGETHER; i++) {
            uint32_t group = first + i, segment = group / 4 * SEGMENT_BYTES;
            uint2 tokens = ((const uint2 *)(x.codes + segment))[group % 4 * 4];
            float2 left = ((const float2 *)(x.steps[0] + segment))[group % 4];
            float2 right = ((const float2 *)(x.steps[1] + segment))[group % 4];
            fragment<Family>(start, l, rows, table, group)
                .multiply(sums, tokens, make_float2(left.x, right.x), make_float2(left.y, right.y));
        }
    }
}

struct strip_engine {
    static constexpr uint32_t ROWS = STRIP_ROWS;
    chunk_cursor ahead;

    DEVICE_FN uint32_t stage_at(const thin_block &b, uint32_t stage) {
        return b.warp_memory(warp_index()) + b.plan.strips_at + stage * b.plan.strip_bytes;
    }

    template <uint32_t MOST_BYTES>
    __device__ __forceinline__ void request(const thin_block &b, const strip_layout &l, uint32_t stage) {
        if (ahead.row < b.matrices)
            copy_strip<MOST_BYTES>(b.strip_at(ahead), l, ahead.chunk, b.p.input.width, stage_at(b, stage));
        commit_copies();
        ahead.advance();
    }

    __device__ __forceinline__ void start(const thin_block &b) {
        NO_UNROLL
        for (uint32_t stage = 0; stage < STAGES; stage++)
            request<MOST_SPAN_BYTES>(b, b.plan.layouts[b.part_index], stage);
    }

    template <typename Family>
    DEVICE_FN void multiply(const thin_block &b, const strip_layout &l, const chunk_cursor &item,
                            uint32_t copied) {
        const uint32_t g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
        const uint32_t table = b.warp_memory(warp_index()) + b.plan.table_at;
        const share s = b.share_of(item);
        const strip weights = b.strip_at(item);
        const float bias[] = {b.bias(item, s, g), b.bias(item, s, g + 8)};
        const uint32_t rows[] = {copied_row(weights, l, item.chunk, copied, g),
                                 copied_row(weights, l, item.chunk, copied, g + 8)};
        auto input = [&](const column &c) {
            return b.input + item.chunk * CHUNK_BYTES + (size_t)c.input_row * (uint32_t)b.input_pitch;
        };
        await_copies<STAGES - 1>();
        sync_warp();
        tabulate<Family, CHUNK>(weights, l, item.chunk, b.p.input.width, copied, table);
        sync_warp();
        NO_UNROLL
        for (uint32_t first = 0; first < s.count; first += 8) {
            const column mine[] = {b.column_of(s, first + 2 * t), b.column_of(s, first + 2 * t + 1)};
            chunk_input x = {input(b.column_of(s, first + g)) + 8 * t,
                             {input(mine[0]) + SEGMENT, input(mine[1]) + SEGMENT}};
            float sums[4] = {bias[0], bias[0], bias[1], bias[1]};
            multiply_chunk<Family>(l, rows, table, x, sums);
            UNROLL
            for (uint32_t i = 0; i < 2; i++) {
                float *kept = b.sums<ROWS>(warp_index(), item.row) + mine[i].token * ROWS + g;
                if (first + 2 * t + i < s.count)
                    kept[0] += mine[i].weight * sums[i], kept[8] += mine[i].weight * sums[i + 2];
            }
        }
        sync_warp();
    }

    __device__ __forceinline__ void run(const thin_block &b, chunk_cursor item) {
        with_family(b.plan.layouts[b.part_index], [&](auto family) {
            using Family = decltype(family);
            const strip_layout l = known_layout<Family>(b.plan.layouts[b.part_index], CHUNK);
            for (uint32_t stage = 0; item.row < b.matrices; item.advance(), stage = (stage + 1) % STAGES) {
                multiply<Family>(b, l, item, stage_at(b, stage));
                request<Family::span_bytes(CHUNK)>(b, l, stage);
            }
        });
    }
};

#endif
