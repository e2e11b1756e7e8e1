/* What is particular to each family of Hugging Face checkpoints. A family is a file in families/. */
#ifndef SLUICE_CONVERT_FAMILIES_H
#define SLUICE_CONVERT_FAMILIES_H

#include "convert/blueprint.h"
#include "convert/hf_settings.h"

/* For a row or column of a GGUF tensor, the one of the checkpoint's that it comes from. */
typedef uint32_t hf_order(const blueprint *model, uint32_t index);

/* Where a checkpoint may have a tensor. */
typedef struct {
    const char *kind;                           /* as in planned_tensor */
    const char *name;                           /* within the layer; # stands for an expert's number */
    hf_order *rows, *columns;                   /* NULL if they keep their order */
    uint32_t (*stored_rows)(const blueprint *); /* if the tensor there holds other rows as well */
    bool transposed;                            /* unless it is packed as MXFP4 */
} hf_place;

typedef struct {
    const char *model_type, *class_name;
    const char *outer_type, *outer_class; /* of a multimodal model that has this one as its text_config */
    const char *architecture;             /* as GGUF names it */
    unsigned features;
    unsigned optional;    /* features that attention_bias, mlp_bias and the rope settings may turn on */
    bool partial_rope;    /* partial_rotary_factor applies */
    bool exact_yarn;      /* YaRN's band is not rounded to whole pairs */
    bool centred_norms;   /* a norm's weights are stored less 1 */
    const char *defaults; /* JSON: what transformers takes for absent keys */
    const char *only;     /* JSON: keys for which we handle one value only */
    /* Reads the rest, after the shapes that all models have and before rope. May be NULL. */
    void (*read)(hf_settings *s, blueprint *model);
    /* Whether sliding_window applies, where the GGUF architecture has no window. May be NULL. */
    bool (*has_window)(hf_settings *s, const blueprint *model);
    /* Ends with an empty one. A kind that is here is not sought in its usual places. */
    const hf_place *places;
    const char *ignored; /* a pattern for tensors that are no part of the text model */
} hf_family;

#define JSON(...) #__VA_ARGS__

/* clang-format off */
#define HF_FAMILIES(X) \
    X(llama) X(mistral) X(qwen2) X(qwen3) X(qwen3moe) X(qwen3next) X(qwen35) X(qwen35moe) \
    X(gemma3) X(gpt_oss) X(glm4moe) X(granitemoe)
/* clang-format on */
#define DECLARE_FAMILY(name) extern const hf_family name##_family;
HF_FAMILIES(DECLARE_FAMILY)
#undef DECLARE_FAMILY

/* For `read`. */

/* The number of experts, and of those used. */
void hf_read_experts(hf_settings *s, blueprint *model, const char *count_key);
/* Every so many layers have full attention, and the rest are of type `other`. */
uint32_t hf_read_period(hf_settings *s, const blueprint *model, const char *other, uint32_t absent);

/* For `places`: each expert's gate rows and then its up rows, in one tensor. */
uint32_t hf_gate_up_rows(const blueprint *model);
uint32_t hf_up_half(const blueprint *model, uint32_t index);

#endif
