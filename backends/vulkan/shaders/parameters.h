/* What the plugin tells its shaders, in words that both C and GLSL read: the constants that a pipeline is
 * specialised with, and each kernel's push constants, which take at most 128 bytes. */
#ifndef SLUICE_VULKAN_PARAMETERS_H
#define SLUICE_VULKAN_PARAMETERS_H

#ifdef GL_core_profile
#define RECORD(name) struct name
#else
#include <stdint.h>
#define RECORD(name)          \
    typedef struct name name; \
    struct name
#endif

/* X(constant id, name in C, name in GLSL). Those that a kernel does not use are 0. */
#define EACH_SETTING(X)                                                                      \
    X(0, threads, THREADS)   /* of a workgroup */                                            \
    X(1, subgroup, SUBGROUP) /* threads of a subgroup */                                     \
    X(2, format, FORMAT)     /* of the weights; then its numbers from the list of formats */ \
    X(3, block, BLOCK_WEIGHTS)                                                               \
    X(4, block_bytes, BLOCK_BYTES)                                                           \
    X(5, header, HEADER_BYTES)                                                               \
    X(6, group, GROUP)                                                                       \
    X(7, centre, CENTRE)                                                                     \
    X(8, offsets, OFFSETS)                                                                   \
    X(9, codebook_at, CODEBOOK_AT)                                                           \
    X(10, codebook_words, CODEBOOK_WORDS)                                                    \
    X(11, alignment, ALIGNMENT) /* in bytes, of every block of weights or row of a cache */  \
    X(12, dot, DOT)             /* 1 to use the instruction for dot products of bytes */     \
    X(13, tokens, TOKENS)       /* that are taken at once: also queries, or taps */          \
    X(14, head, HEAD)           /* the head size, rounded up to a power of two */            \
    X(15, keys, KEYS)           /* that attention takes at a time */                         \
    X(16, matrix_m, MATRIX_M)   /* a cooperative product is M x K times K x N */             \
    X(17, matrix_n, MATRIX_N)                                                                \
    X(18, matrix_k, MATRIX_K)

#define SLICE 32        /* weights that a thread unpacks at once, and activations that share a scale */
#define CLUSTER 8       /* neighbouring threads, which every subgroup size keeps together */
#define PAGE_TOKENS 64  /* as SLUICE_PAGE_TOKENS */
#define MOST_PLACES 32  /* experts for each token that the vector kernel can add up */
#define MOST_SPLITS 64  /* of one query's keys among workgroups */
#define NEAR_VALUES 4   /* of a query, for each thread of a subgroup, that may stay in registers */
#define CONV_TOKENS 16  /* that one thread filters */
#define MOST_PARTS 2048 /* of all the buffers that are kept in parts */

/* The rows of a tensor. Absent if all 0. With IN_PARTS in the stride, the top 16 bits of the address are the
 * buffer's first entry in the directory of parts, and the rest is an offset. */
#define IN_PARTS 0x80000000u
RECORD(view) {
    uint32_t low, high, stride;
};

RECORD(stack) {
    view rows;
    uint32_t stride; /* of its matrices */
};

RECORD(directory_entry) {
    uint64_t end;   /* the offset at which the next part starts */
    uint64_t shift; /* an offset plus this is an address */
    float per_byte; /* a little less than 1 over the size of a part */
    uint32_t unused;
};

/* Every kernel's parameters start with the number of the dispatch's first workgroup. */

RECORD(embed_parameters) {
    uint32_t first_group;
    view table, ids, result;
    uint32_t width;
};

RECORD(norm_parameters) {
    uint32_t first_group;
    view x, weight, result;
    uint32_t width;
    float epsilon;
};

RECORD(rope_parameters) {
    uint32_t first_group;
    view x, norm, turns;
    uint32_t tokens, heads, size, rotated, adjacent;
    float epsilon;
};

RECORD(kv_store_parameters) {
    uint32_t first_group;
    view x, slots;
    stack cache;
    uint32_t heads, size, quantised;
};

RECORD(route_parameters) {
    uint32_t first_group;
    view logits, bias, ids, weights;
    uint32_t experts, used, softmax, divided;
};

RECORD(combine_parameters) {
    uint32_t first_group;
    view x, gate, residual, result;
    uint32_t width, gate_step;
    float scale;
};

RECORD(slice_parameters) {
    uint32_t first_group;
    view x, result;
    uint32_t width, first, size, period;
};

RECORD(causal_conv_parameters) {
    uint32_t first_group;
    view x, weight, spans, state, result;
    uint32_t channels, span_count;
};

RECORD(delta_parameters) {
    uint32_t first_group;
    view qkv, a, b, decay, a_bias, spans, state, result;
    uint32_t size, key_heads, heads, tiled;
};

RECORD(delta_norm_parameters) {
    uint32_t first_group;
    view z, norm, result;
    uint32_t tokens, heads, size;
    float epsilon;
};

/* The bits of `quantised`. */
#define QUANTISED_KEYS 1u
#define QUANTISED_VALUES 2u
RECORD(attention_parameters) {
    uint32_t first_group;
    view q, spans, pages, sinks;
    view result; /* with splits, a row for each token, head and split: values, top score and sum */
    stack k, v;
    uint32_t span_count, kv_heads, group, size, window, splits, quantised;
    float scale;
};

RECORD(merge_parameters) {
    uint32_t first_group;
    view partial, result;
    uint32_t heads, size, splits;
};

/* A pair is a token and one of its `used` places, numbered token * used + place. Without ids, `used` is 1. */
RECORD(routing) {
    view ids, slots;
    uint32_t used;
};

#define VECTOR_PLAIN 0u  /* a row of results for each pair, plus the residual in `extra` */
#define VECTOR_GATED 1u  /* the activation of that and of the product with `second`, whose bias is `extra` */
#define VECTOR_SUMMED 2u /* x has a row for each pair; adds a token's up with the weights in `second` */
RECORD(vector_parameters) {
    uint32_t first_group;
    view x, bias, extra, result;
    stack weight, second;
    routing route;
    uint32_t width, rows, tokens;
    uint32_t how; /* a byte each: the mode, the activation, and the logarithm of the threads for each row */
};

/* Of `x` alone, or of the activation of `x` and `up`. Gives codes and scales, or floats if `result` is there.
 */
RECORD(prepare_parameters) {
    uint32_t first_group;
    view x, up, codes, scales, result;
    uint32_t width, activation;
};

RECORD(sort_parameters) {
    uint32_t first_group;
    routing route;
    view order, tiles;
    uint32_t pairs, tile;
};

RECORD(tile_parameters) {
    uint32_t first_group;
    view x, scales; /* codes and their scales, or floats */
    view order, tiles, bias, residual, result;
    stack weight;
    uint32_t width, rows, tokens;
    uint32_t sharers; /* pairs that have the same row of x */
};

RECORD(sum_parameters) {
    uint32_t first_group;
    routing route;
    view x, weights, residual, result;
    uint32_t width;
};

#endif
