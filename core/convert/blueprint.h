/* A model's hyperparameters, and the GGUF keys and tensors that follow from them. convert fills a blueprint
 * from config.json, and synth from a preset. */
#ifndef SLUICE_CONVERT_BLUEPRINT_H
#define SLUICE_CONVERT_BLUEPRINT_H

#include "convert/gguf_writer.h"
#include "convert/mix.h"

/* What a model has beyond the tensors common to all. */
enum {
    HAS_DENSE_FFN = 1,
    HAS_EXPERTS = 2,
    HAS_QK_NORM = 4,
    HAS_QKV_BIAS = 8,
    HAS_ATTENTION_OUTPUT_BIAS = 16,
    HAS_FFN_BIAS = 32,
    HAS_OUTPUT = 64,         /* otherwise the embedding serves as the output matrix */
    HAS_ROPE_DIVISORS = 128, /* Llama 3's scaling, stored as a tensor */
    HAS_ADJACENT_ROPE = 256  /* rope turns neighbours, so Q and K rows are not in Hugging Face's order */
};

typedef struct {
    float base;
    const char *scaling; /* "linear", "yarn" or NULL */
    float factor;
    uint32_t original_context;
    float low_turns, high_turns; /* for divisors: the band of turns per original context that is blended */
} blueprint_rope;

typedef struct {
    const char *architecture; /* as GGUF names it */
    unsigned features;
    uint32_t layers, width, heads, kv_heads, head_width, hidden, vocabulary, context;
    uint32_t experts, experts_used, expert_hidden;
    float epsilon;
    blueprint_rope rope;
} blueprint;

typedef enum {
    ROLE_EMBEDDING,
    ROLE_OUTPUT,
    ROLE_NORM,
    ROLE_BIAS,
    ROLE_QUERY_KEY,
    ROLE_VALUE,
    ROLE_ATTENTION_OUTPUT,
    ROLE_FFN_INPUT,
    ROLE_FFN_OUTPUT,
    ROLE_ROUTER,
    ROLE_ROPE_DIVISORS,
    ROLES
} tensor_role;

typedef struct {
    char name[48];
    tensor_role role;
    const format_info *format;
    uint32_t dimensions, shape[3]; /* contiguous dimension first; unused ones are 1 */
    /* Where a Hugging Face checkpoint has it. A name is `prefix`, then for one expert of many its number and
     * a dot, then `suffix`. */
    char prefix[48];
    const char *suffix;
    const char *fused_suffix;         /* of one tensor that holds all the experts instead */
    uint32_t fused_part, fused_parts; /* each expert's rows there are so many parts, of which this is one */
    bool interleave;                  /* each head's rows i and i + half become rows 2i and 2i + 1 */
} planned_tensor;

/* The tensors in file order. The caller frees them. */
planned_tensor *blueprint_tensors(const blueprint *model, const mix *type, size_t *count, sluice_error *err);
/* Puts every key but the name and the tokenizer's, and the tensor table. */
void blueprint_put(gguf_writer *writer, const blueprint *model, const mix *type,
                   const planned_tensor *tensors, size_t count);
/* Writes the data of the ROLE_ROPE_DIVISORS tensor. */
bool blueprint_write_divisors(gguf_writer *writer, const blueprint *model, sluice_error *err);

#endif
