/* What a block of a thin product knows of its work. thin.cu describes the method. */
#ifndef SLUICE_CUDA_THIN_CUH
#define SLUICE_CUDA_THIN_CUH

#include "products/strips.cuh"

enum : uint32_t { STAGES = 2 };

/* Offsets are in shared memory. */
struct thin_plan {
    strip_layout layouts[SLUICE_MAX_PROJECTIONS];
    bool prepares; /* each block normalises and packs the input for itself */
    uint32_t input_at, input_pitch, squares_at, columns_at, members_at, shares_at, grouping_at;
    /* Each warp has sums, a table, and strips. */
    uint32_t warps_at, warp_bytes, table_at, strips_at, strip_bytes;
    uint32_t *counter;
};

/* A member, as the inner loops want it. */
struct alignas(16) column {
    uint32_t input_row, token;
    float weight;
    uint32_t pair;
};

/* An item is a chunk_cursor whose rows are the block's matrices. */
struct thin_block {
    const product &p;
    const thin_plan &plan;
    uint32_t part_index, first_row, matrices;
    const share *shares;  /* one for each matrix, in a summed product with routing; otherwise null */
    share own;            /* otherwise that of all its matrices */
    const uint8_t *input; /* packed or floats, in shared or global memory */
    size_t input_pitch;

    __device__ share share_of(const chunk_cursor &item) const {
        return shares ? shares[item.row] : own;
    }
    __device__ const part &part_of(const chunk_cursor &item) const {
        return p.parts[p.kind == GATED ? item.row : part_index];
    }
    __device__ strip strip_at(const chunk_cursor &item) const {
        return strip_of(part_of(item).weight, share_of(item).matrix, first_row);
    }
    /* Past the share's end, its last. */
    __device__ column column_of(const share &s, uint32_t index) const {
        return ((const column *)shared_at(plan.columns_at))[s.first + smaller(index, s.count - 1)];
    }
    __device__ uint32_t warp_memory(uint32_t warp) const {
        return plan.warps_at + warp * plan.warp_bytes;
    }
    /* For each token, of a warp and a matrix. Only a gated product keeps its matrices apart. */
    template <uint32_t ROWS> __device__ float *sums(uint32_t warp, uint32_t matrix) const {
        return (float *)shared_at(warp_memory(warp)) + (p.kind == GATED ? matrix * p.tokens * ROWS : 0);
    }
    /* The bias goes with the first chunk. */
    __device__ float bias(const chunk_cursor &item, const share &s, uint32_t row) const {
        const part &of = part_of(item);
        return !item.chunk && of.bias.data ? of.bias[s.matrix][smaller(first_row + row, of.weight.rows - 1)]
                                           : 0;
    }
};

#endif
