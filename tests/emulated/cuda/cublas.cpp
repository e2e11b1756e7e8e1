/* A stand-in for the calls of cuBLASLt that the backend makes, written from its manual. It refuses what the
 * manual says the tensor cores cannot take. */
#include "machine.h"

#include <stdlib.h>
#include <vector>

#define EXPORTED extern "C" __attribute__((visibility("default"))) int

enum { SUCCESS = 0, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { REAL_F32 = 0, REAL_BF16 = 14, REAL_E4M3 = 28, COMPUTE_F32 = 68, TRANSPOSE_A = 3 };

/* Column by column. */
struct layout {
    int type;
    uint64_t rows, columns;
    int64_t stride;
};

struct operand {
    layout shape;
    const void *data;

    size_t element_bytes() const {
        return shape.type == REAL_F32 ? 4 : shape.type == REAL_BF16 ? 2 : 1;
    }
    bool aligned() const {
        return ((uintptr_t)data | shape.stride * element_bytes() | shape.rows * element_bytes()) % 16 == 0;
    }
    /* Its columns one after another. */
    std::vector<float> widen() const {
        std::vector<float> values(shape.rows * shape.columns);
        for (size_t column = 0, i = 0; column < shape.columns; column++)
            for (size_t at = column * shape.stride, end = at + shape.rows; at < end; at++)
                values[i++] = shape.type == REAL_BF16
                                  ? __uint_as_float((uint32_t)((const uint16_t *)data)[at] << 16)
                                  : emulated::e4m3_to_float(((const uint8_t *)data)[at]);
        return values;
    }
};

/* d = alpha a^T b + beta c */
struct matmul {
    operand a, b, c, d;
    float alpha, beta;
};

/* The depth is a multiple of 8. */
static float dot(const float *a, const float *b, size_t depth) {
    float sums[8] = {};
    for (size_t k = 0; k < depth; k += 8)
        for (size_t i = 0; i < 8; i++)
            sums[i] += a[k + i] * b[k + i];
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

static void compute(const void *closure) {
    const matmul &m = *(const matmul *)closure;
    const std::vector<float> a = m.a.widen(), b = m.b.widen();
    const size_t depth = m.a.shape.rows;
    for (size_t column = 0; column < m.d.shape.columns; column++)
        for (size_t row = 0; row < m.d.shape.rows; row++)
            ((float *)m.d.data)[column * m.d.shape.stride + row] =
                m.alpha * dot(&a[row * depth], &b[column * depth], depth) +
                (m.beta != 0 ? m.beta * ((const float *)m.c.data)[column * m.c.shape.stride + row] : 0);
}

static bool told_to(const char *misbehave) {
    const char *mode = getenv("SLUICE_EMULATED_CUBLAS");
    return mode && !strcmp(mode, misbehave);
}

static int examine(const matmul &m) {
    const layout &a = m.a.shape, &b = m.b.shape, &c = m.c.shape, &d = m.d.shape;
    if (a.rows != b.rows || a.columns != d.rows || b.columns != d.columns || c.rows != d.rows ||
        c.columns != d.columns)
        return INVALID_VALUE;
    int first_arch = a.type == REAL_BF16 ? 80 : a.type == REAL_E4M3 ? 89 : 1000;
    bool supported = emulated::arch >= first_arch && a.type == b.type && c.type == REAL_F32 &&
                     d.type == REAL_F32 && m.a.aligned() && m.b.aligned() && m.c.aligned() && m.d.aligned();
    return supported && !told_to("refuse") ? SUCCESS : NOT_SUPPORTED;
}

EXPORTED cublasLtCreate(int **handle) {
    *handle = new int;
    return SUCCESS;
}

EXPORTED cublasLtDestroy(const int *handle) {
    delete handle;
    return SUCCESS;
}

/* A product's description is whether it transposes a. */
EXPORTED cublasLtMatmulDescCreate(int32_t **product, int compute_type, int scale_type) {
    *product = new int32_t(0);
    return compute_type == COMPUTE_F32 && scale_type == REAL_F32 ? SUCCESS : NOT_SUPPORTED;
}

EXPORTED cublasLtMatmulDescSetAttribute(int32_t *product, int attribute, const void *value, size_t bytes) {
    if (attribute != TRANSPOSE_A || bytes != sizeof *product)
        return INVALID_VALUE;
    memcpy(product, value, bytes);
    return SUCCESS;
}

EXPORTED cublasLtMatmulDescDestroy(const int32_t *product) {
    delete product;
    return SUCCESS;
}

EXPORTED cublasLtMatrixLayoutCreate(layout **made, int type, uint64_t rows, uint64_t columns,
                                    int64_t stride) {
    *made = new layout{type, rows, columns, stride};
    return rows && columns && stride >= (int64_t)rows ? SUCCESS : INVALID_VALUE;
}

EXPORTED cublasLtMatrixLayoutDestroy(const layout *made) {
    delete made;
    return SUCCESS;
}

EXPORTED cublasLtMatmul(const int *, const int32_t *product, const float *alpha, const void *a,
                        const layout *a_layout, const void *b, const layout *b_layout, const float *beta,
                        const void *c, const layout *c_layout, void *d, const layout *d_layout, const void *,
                        void *workspace, size_t, cudaStream_t stream) {
    const matmul m = {
        {*a_layout, a}, {*b_layout, b}, {*c_layout, c}, {*d_layout, d}, told_to("err") ? -*alpha : *alpha,
        *beta};
    if (int status = *product != 1 || (uintptr_t)workspace % 256 ? NOT_SUPPORTED : examine(m))
        return status;
    return emulated::enqueue(stream, compute, &m, sizeof m) ? EXECUTION_FAILED : SUCCESS;
}
