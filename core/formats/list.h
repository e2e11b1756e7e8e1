/* The one list of weight formats, from which the core and every backend make their tables and kernels. */
#ifndef SLUICE_FORMATS_LIST_H
#define SLUICE_FORMATS_LIST_H

#include "iq1_m.h"
#include "iq1_s.h"
#include "iq2_kl.h"
#include "iq2_s.h"
#include "iq2_xs.h"
#include "iq2_xxs.h"
#include "iq3_s.h"
#include "iq3_xxs.h"
#include "iq4_nl.h"
#include "iq4_xs.h"
#include "mxfp4.h"
#include "nvfp4.h"
#include "q2_k.h"
#include "q3_k.h"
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

/* X(name, NAME, GGUF id, weights per block, bytes per block, bytes of header per row, weights per group,
 *   top code, centre, has offsets) */
#define BLOCK_FORMATS(X)                                   \
    X(q4_0,    Q4_0,      2,  32,  18, 0, 32,  15,   8, 0) \
    X(q4_1,    Q4_1,      3,  32,  20, 0, 32,  15,   0, 1) \
    X(q5_0,    Q5_0,      6,  32,  22, 0, 32,  31,  16, 0) \
    X(q5_1,    Q5_1,      7,  32,  24, 0, 32,  31,   0, 1) \
    X(q8_0,    Q8_0,      8,  32,  34, 0, 32, 255, 128, 0) \
    X(q2_k,    Q2_K,     10, 256,  84, 0, 16,   3,   0, 1) \
    X(q3_k,    Q3_K,     11, 256, 110, 0, 16,   7,   4, 0) \
    X(q4_k,    Q4_K,     12, 256, 144, 0, 32,  15,   0, 1) \
    X(q5_k,    Q5_K,     13, 256, 176, 0, 32,  31,   0, 1) \
    X(q6_k,    Q6_K,     14, 256, 210, 0, 16,  63,  32, 0) \
    X(iq2_xxs, IQ2_XXS,  16, 256,  66, 0, 32,  86,  43, 0) \
    X(iq2_xs,  IQ2_XS,   17, 256,  74, 0, 16,  86,  43, 0) \
    X(iq3_xxs, IQ3_XXS,  18, 256,  98, 0, 32,  62,  31, 0) \
    X(iq1_s,   IQ1_S,    19, 256,  50, 0, 32,  18,   9, 0) \
    X(iq4_nl,  IQ4_NL,   20,  32,  18, 0, 32, 241, 128, 0) \
    X(iq3_s,   IQ3_S,    21, 256, 110, 0, 32,  30,  15, 0) \
    X(iq2_s,   IQ2_S,    22, 256,  82, 0, 16,  86,  43, 0) \
    X(iq4_xs,  IQ4_XS,   23, 256, 136, 0, 32, 241, 128, 0) \
    X(iq1_m,   IQ1_M,    29, 256,  56, 0, 16,  18,   9, 0) \
    X(mxfp4,   MXFP4,    39,  32,  17, 0, 32,  24,  12, 0) \
    X(nvfp4,   NVFP4,    40,  64,  36, 0, 16,  24,  12, 0) \
    X(iq2_kl,  IQ2_KL,  157, 256,  86, 2, 32, 110,  63, 0)
/* clang-format on */

#ifndef FORMAT_OWN_WORDS
#define FORMAT_ENUMERATOR(name, NAME, id, ...) FORMAT_##NAME = (id),
enum { FLOAT_FORMATS(FORMAT_ENUMERATOR) BLOCK_FORMATS(FORMAT_ENUMERATOR) FORMAT_ID_LIMIT = 256 };
#undef FORMAT_ENUMERATOR
#endif

#endif
