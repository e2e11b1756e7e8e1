/* A model's hyperparameters, and the GGUF keys and tensors that follow from them. convert fills a blueprint
 * from config.json, and synth from a preset. */
#ifndef SLUICE_CONVERT_BLUEPRINT_H
#define SLUICE_CONVERT_BLUEPRINT_H

#include "convert/gguf_writer.h"
#include "convert/mix.h"

/* What a model has beyond the tensors common to all. */
enum {
    HAS_DENSE_FFN = 1 << 0,
    HAS_EXPERTS = 1 << 1,
    HAS_QK_NORM = 1 << 2,
    HAS_QKV_BIAS = 1 << 3,
    HAS_ATTENTION_OUTPUT_BIAS = 1 << 4,
    HAS_FFN_BIAS = 1 << 5,
    HAS_OUTPUT = 1 << 6,        /* otherwise the embedding serves as the output matrix */
    HAS_ROPE_DIVISORS = 1 << 7, /* Llama 3's scaling, stored as a tensor */
    HAS_ADJACENT_ROPE = 1 << 8, /* rope turns neighbours, so Q and K rows are not in Hugging Face's order */
    HAS_ROPE_SECTIONS = 1 << 9, /* pairs are shared out among time, height and width */
    HAS_FFN_NORM = 1 << 10,     /* otherwise post_attention_norm comes before the FFN */
    HAS_POST_ATTENTION_NORM = 1 << 11,
    HAS_POST_FFN_NORM = 1 << 12,
    HAS_SINKS = 1 << 13,
    HAS_QUERY_GATE = 1 << 14,
    HAS_EXPERT_BIAS = 1 << 15, /* in the router too */
    HAS_SIGMOID_ROUTER = 1 << 16,
    HAS_RAW_EXPERT_WEIGHTS = 1 << 17, /* which are not divided by their sum */
    HAS_SHARED_EXPERT = 1 << 18,
    HAS_SHARED_GATE = 1 << 19,
    HAS_MXFP4_EXPERTS = 1 << 20, /* as published; a mix leaves them so */
    HAS_JOINT_RATES = 1 << 21,   /* linear layers whose beta and alpha come from one matrix */
    HAS_SPLIT_RATES = 1 << 22,   /* or from two */
    HAS_MTP_EMBEDDING = 1 << 23,
    HAS_MTP_OUTPUT = 1 << 24,
    HAS_LINEAR_LAYERS = HAS_JOINT_RATES | HAS_SPLIT_RATES
};

typedef struct {
    float base;
    uint32_t width;      /* the rotated part of a head; 0 for all of it */
    const char *scaling; /* "linear", "yarn" or NULL */
    float factor;
    uint32_t original_context;
    float low_turns, high_turns; /* for divisors: the band of turns per original context that is blended */
    float window_base;           /* of windowed layers, if they have their own */
} blueprint_rope;

/* Numbers that do not apply are 0. */
typedef struct {
    const char *architecture; /* as GGUF names it */
    unsigned features;
    uint32_t layers, width, heads, kv_heads, head_width, hidden, vocabulary, context;
    uint32_t experts, experts_used, expert_hidden; /* the last is 0 if `hidden` stands for it */
    uint32_t shared_hidden, shared_experts;
    uint32_t dense_layers; /* the first ones, in a model with experts */
    uint32_t mtp_layers;   /* after `layers`; they predict further tokens */
    uint32_t period; /* the last of each so many layers has full attention; the rest, a window or none */
    uint32_t window;
    struct {
        uint32_t key_heads, value_heads, head_width, taps;
    } linear;
    struct {
        float embedding, residual, attention, logit, expert_weights;
    } scales;
    float epsilon;
    blueprint_rope rope;
} blueprint;

typedef enum {
    ROLE_EMBEDDING,
    ROLE_OUTPUT,
    ROLE_NORM,
    ROLE_BIAS,
    ROLE_PROJECTION, /* any matrix that has no other role */
    ROLE_VALUE,
    ROLE_ATTENTION_OUTPUT,
    ROLE_FFN_OUTPUT,
    ROLE_ROUTER,
    ROLE_SHARED_GATE,
    ROLE_LINEAR_QKV,
    ROLE_LINEAR_NORM,
    ROLE_CONVOLUTION,
    ROLE_DECAY,
    ROLE_ROPE_DIVISORS,
    ROLES
} tensor_role;

typedef struct {
    char name[64];
    const char *kind; /* the name without its layer */
    int32_t layer;    /* -1 outside the layers */
    tensor_role role;
    const format_info *format;
    uint32_t dimensions, shape[3]; /* contiguous dimension first; unused ones are 1 */
    /* The same as a stack of matrices, one for each expert. A vector is a column, so that a bias is reordered
     * as its matrix is. */
    uint32_t columns, rows, matrices;
} planned_tensor;

/* The tensors in file order. The caller frees them. */
planned_tensor *blueprint_tensors(const blueprint *model, const mix *type, size_t *count, sluice_error *err);
/* Puts every key but the name and the tokenizer's, and the tensor table. */
void blueprint_put(gguf_writer *writer, const blueprint *model, const mix *type,
                   const planned_tensor *tensors, size_t count);
/* Writes the data of the ROLE_ROPE_DIVISORS tensor. */
bool blueprint_write_divisors(gguf_writer *writer, const blueprint *model, sluice_error *err);

#endif
