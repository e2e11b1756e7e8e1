/* Loading cuBLASLt and calling it. */
#include "extensions.cuh"
#include "products/cublas.cuh"

#include <dlfcn.h>
#include <string.h>

/* An older toolkit may find the header of a newer one, which it cannot compile. */
#if defined(__CUDACC__) && CUDART_VERSION >= 13000 && __has_include(<cublasLt.h>)
#include <cublasLt.h>
static_assert(BLAS_F32 == (int)CUDA_R_32F && BLAS_BF16 == (int)CUDA_R_16BF &&
              BLAS_E4M3 == (int)CUDA_R_8F_E4M3);
static_assert(BLAS_COMPUTE_F32 == (int)CUBLAS_COMPUTE_32F && BLAS_TRANSPOSED == (int)CUBLAS_OP_T &&
              BLAS_TRANSPOSE_A == (int)CUBLASLT_MATMUL_DESC_TRANSA);
#endif

/* What NVIDIA recommends for Hopper and later. */
static const size_t WORKSPACE_BYTES = 32 << 20;

struct cublas_calls {
#define DECLARE(name, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    CUBLAS_CALLS(DECLARE)
#undef DECLARE
    bool complete;
};

/* The system's, or else that of the toolkit which built the backend. It stays loaded. */
static cublas_calls load_calls() {
    void *library = dlopen(strrchr(CUBLAS_PATH, '/') + 1, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        library = dlopen(CUBLAS_PATH, RTLD_NOW | RTLD_LOCAL);
    cublas_calls calls = {};
    calls.complete = library;
#define FIND(name, parameters)                                                               \
    calls.name = library ? (decltype(calls.name))dlsym(library, "cublasLt" #name) : nullptr; \
    calls.complete &= calls.name != nullptr;
    CUBLAS_CALLS(FIND)
#undef FIND
    return calls;
}

static const cublas_calls &calls() {
    static const cublas_calls loaded = load_calls();
    return loaded;
}

bool cublas_is_installed() {
    return calls().complete;
}

static bool succeeded(int status, sluice_fault *fault) {
    return !status ||
           refuse(fault, "cuBLAS failed with status %d; the kernels called mma work without it", status);
}

bool cublas_open(cublas &library, sluice_fault *fault) {
    return succeeded(calls().Create(&library.handle), fault) &&
           attempt(cudaMalloc(&library.workspace, WORKSPACE_BYTES), "allocating for cuBLAS", fault);
}

void cublas_close(cublas &library) {
    if (library.handle)
        calls().Destroy(library.handle);
    cudaFree(library.workspace);
    library = {};
}

/* cuBLAS counts by columns, so a row here is a column there. */
bool cublas_multiply(cuda_device &device, const cublas &library, const cublas_product &p,
                     sluice_fault *fault) {
    const cublas_calls &c = calls();
    const int32_t transposed = BLAS_TRANSPOSED;
    const float alpha = 1, beta = p.addend.data ? 1 : 0;
    const rows<const float> addend = p.addend.data ? p.addend : rows<const float>{p.out.data, p.out.stride};
    void *product = nullptr, *layouts[4] = {};
    /* In place, cuBLAS wants one description for both. */
    const int addend_layout = addend.data == p.out.data ? 3 : 2;
    auto describe = [&](int index, int type, uint32_t length, uint32_t count, size_t stride) {
        return succeeded(c.MatrixLayoutCreate(&layouts[index], type, length, count, (int64_t)stride), fault);
    };
    bool ok = healthy(device, fault) &&
              succeeded(c.MatmulDescCreate(&product, BLAS_COMPUTE_F32, BLAS_F32), fault) &&
              succeeded(c.MatmulDescSetAttribute(product, BLAS_TRANSPOSE_A, &transposed, sizeof transposed),
                        fault) &&
              describe(0, p.type, p.depth, p.rows, p.weights_stride) &&
              describe(1, p.type, p.depth, p.tokens, p.x_stride) &&
              describe(2, BLAS_F32, p.rows, p.tokens, addend.stride) &&
              describe(3, BLAS_F32, p.rows, p.tokens, p.out.stride) &&
              succeeded(c.Matmul(library.handle, product, &alpha, p.weights, layouts[0], p.x, layouts[1],
                                 &beta, addend.data, layouts[addend_layout], p.out.data, layouts[3], nullptr,
                                 library.workspace, WORKSPACE_BYTES, device.stream),
                        fault);
    for (void *layout : layouts)
        if (layout)
            c.MatrixLayoutDestroy(layout);
    if (product)
        c.MatmulDescDestroy(product);
    return ok;
}
