/* Llama, and Mistral, which GGUF calls llama too. */
#include "convert/families.h"

static bool always(hf_settings *s, const blueprint *model) {
    (void)s, (void)model;
    return true;
}

/* clang-format off */
const hf_family llama_family = {
    .model_type = "llama",
    .class_name = "LlamaForCausalLM",
    .architecture = "llama",
    .features = HAS_DENSE_FFN | HAS_FFN_NORM | HAS_ADJACENT_ROPE,
    .optional = HAS_QKV_BIAS | HAS_ATTENTION_OUTPUT_BIAS | HAS_FFN_BIAS | HAS_ROPE_DIVISORS,
    .defaults = JSON({"max_position_embeddings": 2048}),
    .only = JSON({"hidden_act": "silu"}),
};

const hf_family mistral_family = {
    .model_type = "mistral",
    .class_name = "MistralForCausalLM",
    .architecture = "llama",
    .features = HAS_DENSE_FFN | HAS_FFN_NORM | HAS_ADJACENT_ROPE,
    .optional = HAS_ROPE_DIVISORS,
    .defaults = JSON({"max_position_embeddings": 131072, "sliding_window": 4096, "num_key_value_heads": 8}),
    .only = JSON({"hidden_act": "silu"}),
    .has_window = always,
};
/* clang-format on */
