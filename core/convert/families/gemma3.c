/* Gemma 3, without its vision tower. The multimodal configs leave out every key that has its default. */
#include "convert/families.h"

enum { LAYERS_OF_27B = 62 };

/* transformers 5 has settings for each type of layer. Those of the full layers take the usual place. */
static void read_window_rope(hf_settings *s, blueprint *model) {
    const json_t *by_type = setting(s->root, "rope_parameters"),
                 *local = setting(by_type, "sliding_attention");
    json_t *global = setting(by_type, "full_attention"), *scaling = setting(s->root, "rope_scaling");
    double base = setting_real(s, s->root, "rope_local_base_freq", 2, 1e12, 10000);
    model->rope.window_base = (float)setting_real(s, local, "rope_theta", 2, 1e12, base);
    settings_require(s, local, "{\"rope_type\": \"default\", \"type\": \"default\"}");
    if (by_type && !json_is_object(global))
        REFUSE(s, "rope_parameters must have an object for full_attention");
    else if (by_type && ((json_is_object(scaling) && json_object_update(global, scaling)) ||
                         json_object_set(s->root, "rope_scaling", global)))
        REFUSE(s, "out of memory");
}

static void read_gemma(hf_settings *s, blueprint *model) {
    uint32_t period = setting_count(s, s->root, "sliding_window_pattern", MAX_LAYERS, 6);
    model->period = hf_read_period(s, model, "sliding_attention", period);
    model->window = setting_count(s, s->root, "sliding_window", INT32_MAX, 0);
    read_window_rope(s, model);
    /* GGUF has no key for this: programs tell the 27B by its depth. */
    uint32_t implied = model->layers == LAYERS_OF_27B ? model->width / model->heads : model->head_width;
    if (setting_count(s, s->root, "query_pre_attn_scalar", MAX_WIDTH, 0) != implied)
        REFUSE(s, "query_pre_attn_scalar must be %u, as GGUF implies for a model of this shape", implied);
}

static const hf_place places[] = {
    {"ffn_norm.weight", .name = "pre_feedforward_layernorm.weight"},
    {"post_ffw_norm.weight", .name = "post_feedforward_layernorm.weight"},
    {0},
};

/* clang-format off */
const hf_family gemma3_family = {
    .model_type = "gemma3_text",
    .class_name = "Gemma3ForCausalLM",
    .outer_type = "gemma3",
    .outer_class = "Gemma3ForConditionalGeneration",
    .architecture = "gemma3",
    .features = HAS_DENSE_FFN | HAS_FFN_NORM | HAS_POST_ATTENTION_NORM | HAS_POST_FFN_NORM | HAS_QK_NORM,
    .centred_norms = true,
    .defaults = JSON({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
                      "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
                      "head_dim": 256, "query_pre_attn_scalar": 256, "max_position_embeddings": 131072,
                      "sliding_window": 4096, "rope_theta": 1e6, "tie_word_embeddings": true}),
    .only = JSON({"hidden_activation": "gelu_pytorch_tanh", "attention_bias": false,
                  "attn_logit_softcapping": null, "final_logit_softcapping": null,
                  "use_bidirectional_attention": false}),
    .read = read_gemma,
    .places = places,
    .ignored = "?(model.)@(vision_tower|multi_modal_projector).*",
};
/* clang-format on */
