/* The few calls of cuBLASLt that are used. The library is found at run time and need not be there, so the
 * backend is built without its headers; where they are installed, the numbers are held to them. */
#ifndef SLUICE_CUDA_CUBLAS_CUH
#define SLUICE_CUDA_CUBLAS_CUH

#include "device.cuh"

enum {
    BLAS_F32 = 0,
    BLAS_BF16 = 14,
    BLAS_E4M3 = 28,
    BLAS_COMPUTE_F32 = 68,
    BLAS_TRANSPOSE_A = 3,
    BLAS_TRANSPOSED = 1
};

/* X(name, parameters). Each returns 0 for success. */
#define CUBLAS_CALLS(X)                                                                                      \
    X(Create, (void **handle))                                                                               \
    X(Destroy, (void *handle))                                                                               \
    X(MatmulDescCreate, (void **product, int compute_type, int scale_type))                                  \
    X(MatmulDescSetAttribute, (void *product, int attribute, const void *value, size_t bytes))               \
    X(MatmulDescDestroy, (void *product))                                                                    \
    X(MatrixLayoutCreate, (void **layout, int type, uint64_t rows, uint64_t columns, int64_t stride))        \
    X(MatrixLayoutDestroy, (void *layout))                                                                   \
    X(Matmul, (void *handle, void *product, const void *alpha, const void *a, void *a_layout, const void *b, \
               void *b_layout, const void *beta, const void *c, void *c_layout, void *d, void *d_layout,     \
               const void *algorithm, void *workspace, size_t workspace_bytes, cudaStream_t stream))

struct cublas {
    void *handle, *workspace;
};

/* out[token][row] = weights[row] . x[token] + addend[token][row], summed in F32. Strides count elements.
 * Everything starts on a multiple of 16 bytes. */
struct cublas_product {
    int type; /* of weights and x */
    uint32_t rows, tokens, depth;
    const void *weights, *x;
    size_t weights_stride, x_stride;
    ::rows<const float> addend; /* optional */
    ::rows<float> out;
};

bool cublas_is_installed();
bool cublas_open(cublas &library, sluice_fault *fault);
/* Also after cublas_open has failed, or on zeros. */
void cublas_close(cublas &library);
/* Queues it on the compute stream. A refusal leaves the device usable. */
bool cublas_multiply(cuda_device &device, const cublas &library, const cublas_product &p,
                     sluice_fault *fault);

#endif
