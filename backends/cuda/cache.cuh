/* A cache of keys or of values, as kernels see it. */
#ifndef SLUICE_CUDA_CACHE_CUH
#define SLUICE_CUDA_CACHE_CUH

#include "device.cuh"

enum { Q8_CODES = 32, Q8_BYTES = 34, Q8_SCALE_BYTES = 2, LARGEST_HEAD = 512 };

struct head_cache {
    char *data;
    size_t row_stride, page_stride;
    bool quantised;
    __device__ char *row(int page, int head, int token) const {
        return data + page * page_stride + (head * SLUICE_PAGE_TOKENS + token) * row_stride;
    }
};

inline head_cache cache_of(const sluice_tensor &tensor) {
    return {address_of(tensor), tensor.stride[0], tensor.stride[1], tensor.format == SLUICE_Q8_0};
}

inline int heads_of(const sluice_tensor &cache) {
    return (int)cache.shape[1] / SLUICE_PAGE_TOKENS;
}

inline bool supports_head(uint32_t size, sluice_fault *why_not) {
    return size <= LARGEST_HEAD || refuse(why_not, "heads are larger than %d", LARGEST_HEAD);
}

inline bool supports_heads(uint32_t heads, sluice_fault *why_not) {
    return heads <= MOST_GRID_ROWS || refuse(why_not, "there are more than %d heads", MOST_GRID_ROWS);
}

inline bool supports_caches(const sluice_tensor &keys, const sluice_tensor &values, sluice_fault *why_not) {
    auto known = [](uint32_t format) { return format == SLUICE_F16 || format == SLUICE_Q8_0; };
    if (!known(keys.format) || !known(values.format))
        return refuse(why_not, "the KV cache is neither F16 nor Q8_0");
    return supports_head(keys.shape[0], why_not);
}

/* To F16's range. NaN stays NaN. */
DEVICE_FN float saturate(float x) {
    const float largest = 65504;
    return fabsf(x) > largest ? copysignf(largest, x) : x;
}

#endif
