/* The one list of weight formats, from which the core and every backend make their tables and kernels. */
#ifndef SLUICE_FORMATS_LIST_H
#define SLUICE_FORMATS_LIST_H

#include "mxfp4.h"
#include "q4_0.h"
#include "q4_1.h"
#include "q4_k.h"
#include "q5_0.h"
#include "q5_1.h"
#include "q5_k.h"
#include "q6_k.h"
#include "q8_0.h"

/* clang-format off */
/* X(name, NAME, GGUF id, bytes per weight) */
#define FLOAT_FORMATS(X)  \
    X(f32,  F32,   0, 4)  \
    X(f16,  F16,   1, 2)  \
    X(bf16, BF16, 30, 2)

/* X(name, NAME, GGUF id, weights per block, bytes per block, weights per group, bits, centre, has offsets) */
#define BLOCK_FORMATS(X)                       \
    X(q4_0, Q4_0,  2,  32,  18, 32, 4,   8, 0) \
    X(q4_1, Q4_1,  3,  32,  20, 32, 4,   0, 1) \
    X(q5_0, Q5_0,  6,  32,  22, 32, 5,  16, 0) \
    X(q5_1, Q5_1,  7,  32,  24, 32, 5,   0, 1) \
    X(q8_0, Q8_0,  8,  32,  34, 32, 8, 128, 0) \
    X(q4_k, Q4_K, 12, 256, 144, 32, 4,   0, 1) \
    X(q5_k, Q5_K, 13, 256, 176, 32, 5,   0, 1) \
    X(q6_k, Q6_K, 14, 256, 210, 16, 6,  32, 0) \
    X(mxfp4, MXFP4, 39, 32, 17, 32, 5, 12, 0)
/* clang-format on */

#define FORMAT_ENUMERATOR(name, NAME, id, ...) FORMAT_##NAME = (id),
enum { FLOAT_FORMATS(FORMAT_ENUMERATOR) BLOCK_FORMATS(FORMAT_ENUMERATOR) FORMAT_ID_LIMIT = 256 };
#undef FORMAT_ENUMERATOR

#endif
