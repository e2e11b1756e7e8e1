/* Decoding whole rows of any format: to F32 for embed, and to the operands of cuBLAS. */
#ifndef SLUICE_CUDA_DECODE_CUH
#define SLUICE_CUDA_DECODE_CUH

#include "products/product.cuh"

enum element : uint32_t { ELEMENT_F32, ELEMENT_BF16, ELEMENT_E4M3 };

struct decoding {
    matrix from;
    uint32_t width, count;
    /* Either of these picks the rows, by id or by token. */
    rows<const int32_t> ids;
    const member *members;
    /* Zeros fill the rest of padded_width by padded_count. */
    element type;
    rows<uint8_t> to;
    uint32_t padded_width, padded_count;
    float *scales; /* for E4M3: what each row must be multiplied by */
};

void decode(cuda_device &device, const decoding &job);

#endif
