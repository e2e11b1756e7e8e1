/* gpt-oss. An expert's gate and up rows alternate in one tensor. */
#include "convert/families.h"

static void read_gpt_oss(hf_settings *s, blueprint *model) {
    hf_read_experts(s, model, "num_local_experts");
    model->expert_hidden = setting_count(s, s->root, "intermediate_size", MAX_WIDTH, 0);
    model->period = hf_read_period(s, model, "sliding_attention", 2);
    model->window = setting_count(s, s->root, "sliding_window", INT32_MAX, 0);
}

static uint32_t even(const blueprint *model, uint32_t index) {
    (void)model;
    return 2 * index;
}

static uint32_t odd(const blueprint *model, uint32_t index) {
    return even(model, index) + 1;
}

#define GATE_UP "mlp.experts.gate_up_proj"

static const hf_place places[] = {
    {"attn_sinks.weight", .name = "self_attn.sinks"},
    {"ffn_gate_inp.weight", .name = "mlp.router.weight"},
    {"ffn_gate_inp.bias", .name = "mlp.router.bias"},
    {"ffn_gate_exps.weight", GATE_UP, even, .stored_rows = hf_gate_up_rows, .transposed = true},
    {"ffn_up_exps.weight", GATE_UP, odd, .stored_rows = hf_gate_up_rows, .transposed = true},
    {"ffn_down_exps.weight", "mlp.experts.down_proj", .transposed = true},
    {"ffn_gate_exps.bias", GATE_UP "_bias", even, .stored_rows = hf_gate_up_rows},
    {"ffn_up_exps.bias", GATE_UP "_bias", odd, .stored_rows = hf_gate_up_rows},
    {"ffn_down_exps.bias", .name = "mlp.experts.down_proj_bias"},
    {0},
};

/* clang-format off */
const hf_family gpt_oss_family = {
    .model_type = "gpt_oss",
    .class_name = "GptOssForCausalLM",
    .architecture = "gpt-oss",
    .features = HAS_EXPERTS | HAS_EXPERT_BIAS | HAS_POST_ATTENTION_NORM | HAS_QKV_BIAS |
                HAS_ATTENTION_OUTPUT_BIAS | HAS_SINKS,
    .exact_yarn = true,
    .defaults = JSON({"max_position_embeddings": 131072, "num_key_value_heads": 8, "head_dim": 64,
                      "num_experts_per_tok": 4, "sliding_window": 128, "rms_norm_eps": 1e-5,
                      "rope_theta": 150000,
                      "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                                          "original_max_position_embeddings": 4096}}),
    .only = JSON({"attention_bias": true, "swiglu_limit": 7, "swiglu_alpha": 1.702}),
    .read = read_gpt_oss,
    .places = places,
};
/* clang-format on */
