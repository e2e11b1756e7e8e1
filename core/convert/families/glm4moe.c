/* GLM-4.5 and its successors. The MTP block follows the last layer, where the checkpoint has kept it. */
#include "convert/families.h"

static void read_glm(hf_settings *s, blueprint *model) {
    const json_t *root = s->root;
    hf_read_experts(s, model, "n_routed_experts");
    model->expert_hidden = setting_count(s, root, "moe_intermediate_size", MAX_WIDTH, 0);
    model->shared_experts = setting_count(s, root, "n_shared_experts", MAX_WIDTH / model->expert_hidden, 1);
    model->shared_hidden = model->shared_experts * model->expert_hidden;
    model->hidden = setting_count(s, root, "intermediate_size", MAX_WIDTH, 0);
    model->dense_layers = setting_whole(s, "first_k_dense_replace", model->layers);
    model->mtp_layers = setting_whole(s, "num_nextn_predict_layers", MAX_LAYERS);
    model->scales.expert_weights = (float)setting_real(s, root, "routed_scaling_factor", 1e-6, 1e6, 1);
    model->features |= (setting_is_on(s, "use_qk_norm") ? HAS_QK_NORM : 0) |
                       (setting_is_on(s, "norm_topk_prob") ? 0 : HAS_RAW_EXPERT_WEIGHTS);
}

static const hf_place places[] = {
    {"exp_probs_b.bias", .name = "mlp.gate.e_score_correction_bias"},
    {"ffn_gate_shexp.weight", .name = "mlp.shared_experts.gate_proj.weight"},
    {"ffn_up_shexp.weight", .name = "mlp.shared_experts.up_proj.weight"},
    {"ffn_down_shexp.weight", .name = "mlp.shared_experts.down_proj.weight"},
    {"nextn.eh_proj.weight", .name = "eh_proj.weight"},
    {"nextn.enorm.weight", .name = "enorm.weight"},
    {"nextn.hnorm.weight", .name = "hnorm.weight"},
    {"nextn.shared_head_norm.weight", .name = "shared_head.norm.weight"},
    {"nextn.embed_tokens.weight", .name = "embed_tokens.weight"},
    {"nextn.shared_head_head.weight", .name = "shared_head.head.weight"},
    {0},
};

/* clang-format off */
const hf_family glm4moe_family = {
    .model_type = "glm4_moe",
    .class_name = "Glm4MoeForCausalLM",
    .architecture = "glm4moe",
    .features = HAS_EXPERTS | HAS_SHARED_EXPERT | HAS_SIGMOID_ROUTER | HAS_POST_ATTENTION_NORM,
    .optional = HAS_QKV_BIAS,
    .partial_rope = true,
    .defaults = JSON({"max_position_embeddings": 131072, "num_key_value_heads": 8, "rms_norm_eps": 1e-5,
                      "num_experts_per_tok": 8, "first_k_dense_replace": 1, "norm_topk_prob": true,
                      "num_nextn_predict_layers": 1, "partial_rotary_factor": 0.5}),
    .only = JSON({"hidden_act": "silu", "n_group": 1, "topk_group": 1}),
    .read = read_glm,
    .places = places,
};
/* clang-format on */
