/* Adding up the rows that a token's experts have stored, in the order of their places. */
#ifndef SLUICE_CUDA_SUMS_CUH
#define SLUICE_CUDA_SUMS_CUH

#include "products/product.cuh"

/* Four columns from `first` on. Eight rows are read at a time, so that their loads overlap. */
DEVICE_FN void sum_places(const routing &r, const summing &s, uint32_t token, uint32_t first) {
    constexpr uint32_t BATCH = 8;
    const uint32_t used = s.partial.data ? r.used : 0;
    float4 sum = s.residual.data ? load_four(s.residual[token], first, s.width) : float4{};
    for (uint32_t start = 0; start < used; start += BATCH) {
        float4 terms[BATCH];
        float weights[BATCH];
        bool present[BATCH];
        UNROLL
        for (uint32_t i = 0; i < BATCH; i++) {
            present[i] = start + i < used;
            weights[i] = r.weights[token][smaller(start + i, used - 1)];
        }
        if (r.slots) {
            UNROLL
            for (uint32_t i = 0; i < BATCH; i++)
                present[i] &= r.slots[r.ids[token][smaller(start + i, used - 1)]] >= 0;
        }
        UNROLL
        for (uint32_t i = 0; i < BATCH; i++) {
            terms[i] = {};
            if (present[i])
                terms[i] = load_coherent((const float4 *)(s.partial[token * used + start + i] + first));
        }
        UNROLL
        for (uint32_t i = 0; i < BATCH; i++)
            if (present[i])
                sum = make_float4(fmaf(weights[i], terms[i].x, sum.x), fmaf(weights[i], terms[i].y, sum.y),
                                  fmaf(weights[i], terms[i].z, sum.z), fmaf(weights[i], terms[i].w, sum.w));
    }
    store_four(s.out[token], first, s.width, sum);
}

#endif
