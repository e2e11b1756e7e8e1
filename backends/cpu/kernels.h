/* The single-threaded kernels, as a table that each instruction level fills. Ops share out the work. */
#ifndef SLUICE_CPU_KERNELS_H
#define SLUICE_CPU_KERNELS_H

#include "list.h"
#include "sluice_ops.h"

#include <math.h>
#include <sys/param.h>

enum {
    CACHE_LINE = 64,
    CHUNK = 32,        /* weights; every block format is a whole number of these */
    STRETCH = 256,     /* values in an input_block */
    ROW_MULTIPLE = 32, /* a product is fastest when its rows are a multiple of this */
    MAX_HEAD = 512,
    FILTER_CHANNELS = 1024,
};

/* A stretch of activations, quantised for one weight format. The last of a row may be part full. */
typedef struct {
    _Alignas(32) int8_t codes[STRETCH];
    float scales[STRETCH / CHUNK]; /* one for a block of 256 weights, or else one for each chunk */
    union {
        struct {
            float sums[STRETCH / 16]; /* for each group of weights: the sum of the quantised values */
            int32_t
                starts[STRETCH / 16]; /* for each run: the codes times minus the centre, as a `bytes` sum */
        };
        /* For runs of 8. They displace the sums, since a larger block would slow every format by 4%. */
        int32_t short_starts[STRETCH / 8];
    };
} input_block;

/* Its even and its odd codes as 16-bit numbers, for a format whose tiles need them. */
typedef struct {
    _Alignas(32) int16_t words[2][STRETCH / 2];
    float scales[STRETCH / CHUNK];
} wide_block;

/* outputs[t][column + r] = weights[r] . inputs[t], for r below `rows` and t below `tokens`. */
typedef struct {
    const uint8_t *weights;
    size_t stride;
    uint32_t width, rows, tokens;
    const void *const *inputs; /* rows from the format's `prepare` */
    float *const *outputs;
    size_t column;
    bool add;            /* to the outputs, rather than replacing them */
    const uint8_t *next; /* a hint: weights of the same shape that the thread will need next, or NULL */
} product;

typedef struct {
    uint32_t weight_bytes; /* for a float format; 0 for a block format */
    /* Float formats: to F32. */
    void (*widen)(const void *row, float *out, size_t count);
    /* Block formats: activations to input_blocks. */
    size_t stretch_bytes; /* what `prepare` writes for each stretch */
    void (*prepare)(const float *x, size_t count, input_block *out);
    /* The product for any number of tokens. A float format that has none goes to OpenBLAS. */
    void (*multiply)(const product *p);
    /* The product straight from the rows, for so few tokens that rearranging the weights, or handing them to
     * OpenBLAS, would cost more than it saves. */
    void (*dot)(const product *p);
    uint32_t dot_tokens;
} format_kernels;

/* The queries of some tokens of one sequence that share a KV head: row r is head r % group of token r /
 * group. */
typedef struct {
    const sluice_attention_op *op;
    const int32_t *pages; /* the sequence's */
    uint32_t kv_head, group;
    uint32_t token, tokens; /* within the batch */
    uint32_t position;      /* of the first of them */
} query_set;

/* One head's attention over some of the keys: out = values / total, with scores in units of log 2. */
typedef struct {
    float peak, total;
    float values[];
} partial_attention;

/* Some value channels of one head of a delta op, which do not depend on the others, over one span. */
typedef struct {
    const sluice_delta_op *op;
    const sluice_span *span;
    uint32_t head, first, count;
} delta_strip;

typedef struct {
    format_kernels formats[FORMAT_ID_LIMIT];
    void (*norm)(const float *x, const float *weight, float epsilon, float *out, size_t count);
    void (*rotate)(float *head, const float *turns, size_t pairs, sluice_rope_pairs layout);
    void (*narrow)(const float *x, uint16_t *out, size_t count); /* to F16, saturating */
    void (*narrow_q8_0)(const float *x, uint8_t *out, size_t count);
    /* gate = weight * activation(gate, up) */
    void (*activate)(sluice_activation kind, float *gate, const float *up, float weight, size_t count);
    /* out = residual + scale * x * sigmoid(gate). Gate and residual may be NULL, and the residual `out`. */
    void (*combine)(const float *x, const float *gate, const float *residual, float scale, float *out,
                    size_t count);
    /* out = silu(the sum over j of rows[j] * weights[j]), where rows of weights lie FILTER_CHANNELS apart */
    void (*filter)(const float *const *rows, const float *weights, size_t taps, float *out, size_t count);
    /* Leaves o in the op's output, for finish_delta to norm and gate. */
    size_t (*scan_bytes)(uint32_t head_size);
    void (*scan)(const delta_strip *strip, void *workspace);
    void (*finish_delta)(const sluice_delta_op *op, size_t token);

    /* Writes the op's output for many queries. */
    size_t (*attend_many_bytes)(uint32_t head_size, uint32_t rows);
    void (*attend_many)(const query_set *queries, void *workspace);
    /* For one token, over the keys from `begin` to `end`: writes `group` partial
     * results, `stride` bytes apart. The head size must be a multiple of attend_one_multiple. */
    uint32_t attend_one_multiple;
    void (*attend_one)(const query_set *queries, uint32_t begin, uint32_t end, char *partials, size_t stride);
} cpu_kernels;

static inline float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

/* Where a query's row starts within the op's `q` or `out`. */
static inline float *query_row(const query_set *queries, const sluice_tensor *tensor, uint32_t row) {
    size_t head = (size_t)queries->kv_head * queries->group + row % queries->group;
    return (float *)sluice_row(tensor, queries->token + row / queries->group, 0) +
           head * queries->op->k_cache.shape[0];
}

/* The first position that the query at `position` sees. */
static inline uint32_t first_visible(const sluice_attention_op *op, uint32_t position) {
    return op->window && position >= op->window ? position - op->window + 1 : 0;
}

/* Where a softmax starts: nothing but its sink, if it has one. Scores are in units of log 2. */
#define MASKED (-1e30f)
static inline float sink_score(const query_set *queries, uint32_t row) {
    if (!sluice_present(&queries->op->sinks))
        return MASKED;
    const float *sinks = sluice_row(&queries->op->sinks, 0, 0);
    return MAX(MASKED, sinks[queries->kv_head * queries->group + row % queries->group] * (float)M_LOG2E);
}

/* The key or value at a position of the queries' sequence. */
static inline const uint8_t *cached_row(const query_set *queries, const sluice_tensor *cache,
                                        uint32_t position) {
    return sluice_row(cache, queries->kv_head * SLUICE_PAGE_TOKENS + position % SLUICE_PAGE_TOKENS,
                      (size_t)queries->pages[position / SLUICE_PAGE_TOKENS]);
}

void kernels_portable(cpu_kernels *k);
void kernels_avx2(cpu_kernels *k);
void kernels_avx512(cpu_kernels *k);
void kernels_dotprod(cpu_kernels *k);
void kernels_i8mm(cpu_kernels *k);

#endif
