/* Qwen2, Qwen2.5 and Qwen3. */
#include "convert/families.h"

static bool window_is_asked_for(hf_settings *s, const blueprint *model) {
    (void)model;
    return setting_is_on(s, "use_sliding_window");
}

static bool later_layers_have_window(hf_settings *s, const blueprint *model) {
    if (!window_is_asked_for(s, model))
        return false;
    const json_t *types = setting(s->root, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++)
        if (strcmp(setting_text(json_array_get(types, i), ""), "full_attention") != 0)
            return true;
    return !types && setting_whole(s, "max_window_layers", INT32_MAX) < model->layers;
}

static void read_experts(hf_settings *s, blueprint *model) {
    hf_read_experts(s, model, "num_experts");
    model->expert_hidden = setting_count(s, s->root, "moe_intermediate_size", MAX_WIDTH, 0);
}

/* clang-format off */
const hf_family qwen2_family = {
    .model_type = "qwen2",
    .class_name = "Qwen2ForCausalLM",
    .architecture = "qwen2",
    .features = HAS_DENSE_FFN | HAS_FFN_NORM | HAS_QKV_BIAS,
    .defaults = JSON({"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}),
    .only = JSON({"hidden_act": "silu"}),
    .has_window = later_layers_have_window,
};

const hf_family qwen3_family = {
    .model_type = "qwen3",
    .class_name = "Qwen3ForCausalLM",
    .architecture = "qwen3",
    .features = HAS_DENSE_FFN | HAS_FFN_NORM | HAS_QK_NORM,
    .defaults = JSON({"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28,
                      "head_dim": 128}),
    .only = JSON({"hidden_act": "silu", "attention_bias": false}),
    .has_window = later_layers_have_window,
};

const hf_family qwen3moe_family = {
    .model_type = "qwen3_moe",
    .class_name = "Qwen3MoeForCausalLM",
    .architecture = "qwen3moe",
    .features = HAS_EXPERTS | HAS_FFN_NORM | HAS_QK_NORM,
    .defaults = JSON({"max_position_embeddings": 32768, "sliding_window": 4096, "num_key_value_heads": 4,
                      "intermediate_size": 6144, "num_experts_per_tok": 8, "norm_topk_prob": false}),
    .only = JSON({"hidden_act": "silu", "attention_bias": false, "norm_topk_prob": true,
                  "decoder_sparse_step": 1, "mlp_only_layers": []}),
    .read = read_experts,
    .has_window = window_is_asked_for,
};
/* clang-format on */
