/* The ops that a backend may be asked to run, and the tensors they work on.
 *
 * Shapes are written contiguous dimension first, as GGUF does: activations are [width, tokens], a matrix is
 * [in, out] and stacked experts are [in, out, experts]. Activations, norm weights and biases are F32. An
 * output never overlaps an input unless its op says so. No op is run with zero tokens. */
#ifndef SLUICE_OPS_H
#define SLUICE_OPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Formats are numbered as GGUF numbers its tensor types. */
enum { SLUICE_F32 = 0, SLUICE_F16 = 1, SLUICE_Q8_0 = 8, SLUICE_I32 = 26 };

typedef struct {
    void *buffer; /* a handle; on a device that works on host memory, the buffer's address */
    uint64_t offset;
    uint32_t format;
    uint32_t shape[3];  /* unused dimensions are 1; shape[0] is 0 where an optional tensor is absent */
    uint64_t stride[2]; /* bytes from one row to the next, and from one matrix to the next */
} sluice_tensor;

static inline bool sluice_present(const sluice_tensor *tensor) {
    return tensor->shape[0] != 0;
}

/* A row of a tensor in host memory. Rows of block formats are not word-aligned. */
static inline void *sluice_row(const sluice_tensor *tensor, size_t row, size_t matrix) {
    return (char *)tensor->buffer + tensor->offset + row * tensor->stride[0] + matrix * tensor->stride[1];
}

/* out[t] = table[ids[t]]: token embeddings, and picking rows of activations. */
typedef struct {
    sluice_tensor table; /* [width, rows], any format */
    sluice_tensor ids;   /* I32 [1, tokens] */
    sluice_tensor out;   /* [width, tokens] */
} sluice_embed_op;

/* out = weight * x / sqrt(mean(x^2) + epsilon) */
typedef struct {
    sluice_tensor x;      /* [width, tokens] */
    sluice_tensor weight; /* [width] */
    sluice_tensor out;    /* [width, tokens] */
    float epsilon;
} sluice_norm_op;

/* out = weight . x + bias + residual */
typedef struct {
    sluice_tensor weight;   /* [in, out], any format */
    sluice_tensor bias;     /* optional [out] */
    sluice_tensor residual; /* optional [out, tokens] */
    sluice_tensor out;      /* [out, tokens] */
} sluice_projection;

enum { SLUICE_MAX_PROJECTIONS = 4 };

/* Several projections of one input, such as queries, keys and values. */
typedef struct {
    sluice_tensor x; /* [in, tokens] */
    sluice_projection projections[SLUICE_MAX_PROJECTIONS];
    uint32_t count;
} sluice_linear_op;

typedef enum {
    SLUICE_ROPE_ADJACENT, /* pair i is (2i, 2i + 1) */
    SLUICE_ROPE_HALVES    /* pair i is (i, i + rotated / 2) */
} sluice_rope_pairs;

/* In place, within each head: an optional RMS norm, then each pair (a, b) of the first `rotated` dimensions
 * becomes (a cos - b sin, a sin + b cos). Positions and every kind of scaling are already in `turns`. */
typedef struct {
    sluice_tensor x;     /* [head_size * heads, tokens] */
    sluice_tensor norm;  /* optional [head_size] */
    sluice_tensor turns; /* [rotated, tokens]: the cosines of all pairs, then their sines */
    uint32_t head_size;
    uint32_t pairs; /* sluice_rope_pairs */
    float epsilon;
} sluice_rope_op;

/* A cache of keys or of values is [head_size, SLUICE_PAGE_TOKENS * kv_heads, pages], in F16 or Q8_0. Slot s
 * lies in page s / SLUICE_PAGE_TOKENS, and its head h in row h * SLUICE_PAGE_TOKENS + s % SLUICE_PAGE_TOKENS
 * there. Slots that hold no token may hold any bits. Keys and values may differ in format. */
enum { SLUICE_PAGE_TOKENS = 64 };

/* Writes each token's key and value to its slot. Magnitudes beyond F16's range saturate. A Q8_0 block's scale
 * is its largest magnitude over 127, and its codes are rounded to the nearest. */
typedef struct {
    sluice_tensor k, v;  /* [head_size * kv_heads, tokens] */
    sluice_tensor slots; /* I32 [1, tokens] */
    sluice_tensor k_cache, v_cache;
} sluice_kv_store_op;

/* Consecutive tokens of the batch that continue one sequence. Spans cover the batch, in order. */
typedef struct {
    int32_t first;    /* token of the batch */
    int32_t count;    /* at least 1 */
    int32_t position; /* of the first token within its sequence */
    int32_t sequence; /* row of the page table or the state; no other span has the same */
} sluice_span;

/* Causal attention over the cache, which already holds the batch's own tokens. Query head h reads KV head
 * h / (heads / kv_heads). Position p of a sequence is in page pages[sequence][p / SLUICE_PAGE_TOKENS]. */
typedef struct {
    sluice_tensor q; /* [head_size * heads, tokens] */
    sluice_tensor k_cache, v_cache;
    sluice_tensor spans; /* I32 [4, spans], each row a sluice_span */
    sluice_tensor pages; /* I32 [pages per sequence, sequences] */
    sluice_tensor out;   /* shaped as q */
    float scale;         /* of the scores; positive */
    /* Unless 0, position p sees only the positions above p - window. Entries of `pages` that lie wholly
     * before what a span sees may hold anything. */
    uint32_t window;
    sluice_tensor sinks; /* optional [heads]: one more score in the softmax, unscaled and with no value */
} sluice_attention_op;

typedef enum {
    SLUICE_GATING_SOFTMAX,    /* weights are the softmax of the picked logits */
    SLUICE_GATING_SIGMOID,    /* their sigmoids, over the sum of those or 2^-14 if that is more */
    SLUICE_GATING_RAW_SIGMOID /* their sigmoids */
} sluice_gating;

/* Picks for each token the `used` experts of largest score, best first and the lower index on a tie. The
 * score is the logit, or with a bias sigmoid(logit) + bias. The ids are distinct and valid even if a logit is
 * NaN. */
typedef struct {
    sluice_tensor logits;  /* [experts, tokens] */
    sluice_tensor ids;     /* I32 [used, tokens] */
    sluice_tensor weights; /* [used, tokens] */
    sluice_tensor bias;    /* optional [experts], for the sigmoid kinds */
    uint32_t gating;       /* sluice_gating */
} sluice_route_op;

/* The hidden value, from the gate's g and the up projection's u. */
typedef enum {
    SLUICE_SWIGLU,        /* g sigmoid(g) u */
    SLUICE_GEGLU,         /* g sigmoid(2 sqrt(2 / pi) (g + 0.044715 g^3)) u, which is GELU's tanh form */
    SLUICE_CLAMPED_SWIGLU /* with g at most 7 and u within -7 to 7: g sigmoid(1.702 g) (u + 1) */
} sluice_activation;

/* out = residual + the sum over a token's experts of weight * (down . activation(gate . x, up . x)), each of
 * the three products with its bias. Without ids and weights this is a dense feed-forward block: one expert,
 * of weight 1. With a slot table, expert e is matrix slots[e] of the stacks, and is left out where that is
 * negative. The stacks may then be a cache of thousands of matrices, interleaved in one buffer, with any bits
 * in those that no slot names: size work and scratch by the table. */
typedef struct {
    sluice_tensor x;                  /* [width, tokens] */
    sluice_tensor ids;                /* optional I32 [used, tokens], distinct within a token */
    sluice_tensor weights;            /* with ids: [used, tokens] */
    sluice_tensor slots;              /* optional I32 [experts] */
    sluice_tensor gate, up;           /* [width, hidden, matrices], each in any format */
    sluice_tensor down;               /* [hidden, width, matrices], any format */
    sluice_tensor residual;           /* optional [width, tokens] */
    sluice_tensor out;                /* [width, tokens] */
    sluice_tensor gate_bias, up_bias; /* optional [hidden, matrices] */
    sluice_tensor down_bias;          /* optional [width, matrices] */
    uint32_t activation;              /* sluice_activation */
} sluice_experts_op;

/* out = residual + scale * x * sigmoid(gate). `out` may be the same tensor as `residual`. */
typedef struct {
    sluice_tensor x;        /* [width, tokens] */
    sluice_tensor gate;     /* optional [width, tokens], or [1, tokens] for whole rows */
    sluice_tensor residual; /* optional [width, tokens] */
    sluice_tensor out;      /* [width, tokens] */
    float scale;
} sluice_combine_op;

/* Takes apart interleaved projections: out[h * size + i] = x[h * period + first + i], i < size.
 */
typedef struct {
    sluice_tensor x;   /* [period * pieces, tokens] */
    sluice_tensor out; /* [size * pieces, tokens] */
    uint32_t first, size, period;
} sluice_slice_op;

/* The next two ops carry a state from pass to pass, in row `sequence` of `state`. A span at position 0 starts
 * from zeros, whatever that row holds. */

/* Per channel: out[t] = silu(the sum over j of weight[j] * x[t - (taps - 1) + j]). */
typedef struct {
    sluice_tensor x;      /* [channels, tokens] */
    sluice_tensor weight; /* F32 [taps, channels]; 2 to 8 taps */
    sluice_tensor spans;  /* as attention's */
    sluice_tensor state;  /* [channels * (taps - 1), sequences]: the latest rows of x, oldest first */
    sluice_tensor out;    /* [channels, tokens] */
} sluice_causal_conv_op;

typedef enum {
    SLUICE_KEYS_GROUPED, /* value head h uses key head h / (value_heads / key_heads) */
    SLUICE_KEYS_TILED    /* h % key_heads */
} sluice_key_order;

/* The gated delta rule. Each q and k head is divided by sqrt(its sum of squares + 1e-6), and q also by
 * sqrt(head_size). Then for each token and value head, with S the head's state:
 *     S *= exp(decay * softplus(a + a_bias));  S += k (sigmoid(b) (v - S^T k))^T;  o = S^T q
 *     out = norm * silu(z) * o / sqrt(mean(o^2) + epsilon) */
typedef struct {
    sluice_tensor qkv;  /* [head_size * (2 * key_heads + value_heads), tokens]: all q, all k, all v */
    sluice_tensor a, b; /* [value_heads, tokens] */
    sluice_tensor z;    /* [head_size * value_heads, tokens] */
    sluice_tensor decay, a_bias; /* [value_heads] */
    sluice_tensor norm;          /* [head_size] */
    sluice_tensor spans;         /* as attention's */
    sluice_tensor state; /* [head_size^2 * value_heads, sequences]: S[head][key channel][value channel] */
    sluice_tensor out;   /* shaped as z */
    uint32_t key_order;  /* sluice_key_order */
    float epsilon;
} sluice_delta_op;

typedef enum {
    SLUICE_OP_EMBED,
    SLUICE_OP_NORM,
    SLUICE_OP_LINEAR,
    SLUICE_OP_ROPE,
    SLUICE_OP_KV_STORE,
    SLUICE_OP_ATTENTION,
    SLUICE_OP_ROUTE,
    SLUICE_OP_EXPERTS,
    SLUICE_OP_COMBINE,
    SLUICE_OP_SLICE,
    SLUICE_OP_CAUSAL_CONV,
    SLUICE_OP_DELTA,
    SLUICE_OP_KINDS /* grows: decline a kind that you do not know */
} sluice_op_kind;

/* The feature bits that this header describes. A parameter added to an op goes at the end of its struct and
 * sets a new bit when it is in use, so a backend must decline an op with a bit that it does not know. */
#define SLUICE_FEATURES_KNOWN UINT64_C(0)

typedef struct {
    uint32_t size; /* of this struct, as the host knows it */
    uint32_t kind; /* sluice_op_kind */
    uint64_t features;
    sluice_tensor scratch; /* the bytes that `supports` asked for, 64-byte aligned, of any content */
    union {
        sluice_embed_op embed;
        sluice_norm_op norm;
        sluice_linear_op linear;
        sluice_rope_op rope;
        sluice_kv_store_op kv_store;
        sluice_attention_op attention;
        sluice_route_op route;
        sluice_experts_op experts;
        sluice_combine_op combine;
        sluice_slice_op slice;
        sluice_causal_conv_op causal_conv;
        sluice_delta_op delta;
        uint8_t room[1280]; /* for ops to grow in, so that arrays of them keep their stride */
    };
} sluice_op;

#endif
