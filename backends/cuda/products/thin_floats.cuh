/* A warp's work in a thin product of float formats: each lane keeps eight weights of each row in registers
 * while the tokens pass, and later items are meanwhile drawn into L2. */
#ifndef SLUICE_CUDA_THIN_FLOATS_CUH
#define SLUICE_CUDA_THIN_FLOATS_CUH

#include "products/thin.cuh"

struct float_engine {
    static constexpr uint32_t ROWS = 4;
    chunk_cursor ahead;

    __device__ __forceinline__ void request(const thin_block &b) {
        uint32_t first = ahead.chunk * CHUNK + lane_index() % 8 * (CHUNK / 8);
        if (ahead.row < b.matrices && first < b.p.input.width)
            prefetch(b.strip_at(ahead).row(lane_index() / 8) +
                     (size_t)first * (b.part_of(ahead).weight.format == FORMAT_F32 ? 4 : 2));
        ahead.advance();
    }

    __device__ __forceinline__ void start(const thin_block &b) {
        NO_UNROLL
        for (uint32_t stage = 0; stage < STAGES; stage++)
            request(b);
    }

    /* The usual cases are set apart so that all their loads are under way before the first is used. */
    DEVICE_FN void load(const strip &s, uint32_t format, uint32_t first, uint32_t width,
                        float (&to)[ROWS][8]) {
        bool whole = first + 8 <= width && ((uintptr_t)s.first | s.stride) % sizeof(uint4) == 0;
        if (whole && format == FORMAT_F32) {
            UNROLL
            for (uint32_t row = 0; row < ROWS; row++)
                join_fours(((const float4 *)s.row(row))[first / 4],
                           ((const float4 *)s.row(row))[first / 4 + 1], to[row]);
        } else if (whole) {
            uint4 halves[ROWS];
            UNROLL
            for (uint32_t row = 0; row < ROWS; row++)
                halves[row] = ((const uint4 *)s.row(row))[first / 8];
            UNROLL
            for (uint32_t row = 0; row < ROWS; row++)
                widen_eight(format, halves[row], to[row]);
        } else {
            UNROLL
            for (uint32_t row = 0; row < ROWS; row++)
                load_eight(format, s.row(row), first, width, to[row]);
        }
    }

    /* Lanes 8 r to 8 r + 7 get the warp's sum for row r. */
    DEVICE_FN float sum_rows(const float (&sums)[ROWS]) {
        bool upper = lane_index() & 16, odd = lane_index() & 8;
        float even_row = (upper ? sums[2] : sums[0]) + shuffle_xor(upper ? sums[0] : sums[2], 16);
        float odd_row = (upper ? sums[3] : sums[1]) + shuffle_xor(upper ? sums[1] : sums[3], 16);
        return warp_sum<8>((odd ? odd_row : even_row) + shuffle_xor(odd ? even_row : odd_row, 8));
    }

    DEVICE_FN void multiply(const thin_block &b, const chunk_cursor &item) {
        const share s = b.share_of(item);
        const uint32_t first = item.chunk * CHUNK + lane_index() * 8, width = b.p.input.width,
                       row = lane_index() / 8;
        float weights[ROWS][8], bias = b.bias(item, s, row);
        load(b.strip_at(item), b.part_of(item).weight.format, first, width, weights);
        for (uint32_t index = 0; index < s.count; index++) {
            const column c = b.column_of(s, index);
            float x[8], sums[ROWS] = {};
            load_eight(FORMAT_F32, b.input + c.input_row * b.input_pitch, first, width, x);
            UNROLL
            for (uint32_t i = 0; i < 8 * ROWS; i++)
                sums[i % ROWS] = fmaf(weights[i % ROWS][i / ROWS], x[i / ROWS], sums[i % ROWS]);
            float sum = sum_rows(sums);
            if (lane_index() % 8 == 0)
                b.sums<ROWS>(warp_index(), item.row)[c.token * ROWS + row] += c.weight * (sum + bias);
        }
    }

    __device__ __forceinline__ void run(const thin_block &b, chunk_cursor item) {
        for (; item.row < b.matrices; item.advance()) {
            request(b);
            multiply(b, item);
        }
    }
};

#endif
