/* Granite's mixtures of experts: Llama's attention, and four multipliers. */
#include "convert/families.h"

static float multiplier(hf_settings *s, const char *key) {
    return (float)setting_real(s, s->root, key, 1e-6, 1e6, 1);
}

static void read_granite(hf_settings *s, blueprint *model) {
    hf_read_experts(s, model, "num_local_experts");
    model->hidden = setting_count(s, s->root, "intermediate_size", MAX_WIDTH, 0);
    model->scales.embedding = multiplier(s, "embedding_multiplier");
    model->scales.residual = multiplier(s, "residual_multiplier");
    model->scales.attention = multiplier(s, "attention_multiplier");
    model->scales.logit = multiplier(s, "logits_scaling");
}

#define MOE "block_sparse_moe."

static const hf_place places[] = {
    {"ffn_gate_inp.weight", .name = MOE "router.layer.weight"},
    {"ffn_gate_inp.weight", .name = MOE "router.weight"},
    {"ffn_gate_exps.weight", MOE "input_linear.weight", .stored_rows = hf_gate_up_rows},
    {"ffn_gate_exps.weight", MOE "experts.gate_up_proj", .stored_rows = hf_gate_up_rows},
    {"ffn_up_exps.weight", MOE "input_linear.weight", hf_up_half, .stored_rows = hf_gate_up_rows},
    {"ffn_up_exps.weight", MOE "experts.gate_up_proj", hf_up_half, .stored_rows = hf_gate_up_rows},
    {"ffn_down_exps.weight", .name = MOE "output_linear.weight"},
    {"ffn_down_exps.weight", .name = MOE "experts.down_proj"},
    {0},
};

/* clang-format off */
const hf_family granitemoe_family = {
    .model_type = "granitemoe",
    .class_name = "GraniteMoeForCausalLM",
    .architecture = "granitemoe",
    .features = HAS_EXPERTS | HAS_FFN_NORM | HAS_ADJACENT_ROPE,
    .optional = HAS_QKV_BIAS | HAS_ATTENTION_OUTPUT_BIAS,
    .defaults = JSON({"max_position_embeddings": 2048, "num_experts_per_tok": 2}),
    .only = JSON({"hidden_act": "silu"}),
    .read = read_granite,
    .places = places,
};
/* clang-format on */
