/* Qwen3-Next and Qwen3.5, most of whose layers are gated DeltaNet. Their MTP blocks are left out. */
#include "convert/families.h"

enum { MAX_TAPS = 8 };

static void read_hybrid(hf_settings *s, blueprint *model) {
    const json_t *root = s->root;
    uint32_t period = setting_count(s, root, "full_attention_interval", MAX_LAYERS, 4);
    model->period = hf_read_period(s, model, "linear_attention", period);
    model->linear.key_heads = setting_count(s, root, "linear_num_key_heads", MAX_HEADS, 16);
    model->linear.value_heads = setting_count(s, root, "linear_num_value_heads", MAX_HEADS, 32);
    model->linear.head_width = setting_count(s, root, "linear_key_head_dim", MAX_WIDTH / MAX_HEADS, 128);
    model->linear.taps = setting_count(s, root, "linear_conv_kernel_dim", MAX_TAPS, 4);
    if (setting_count(s, root, "linear_value_head_dim", MAX_WIDTH, 128) != model->linear.head_width)
        REFUSE(s, "linear_value_head_dim must equal linear_key_head_dim");
    if (model->linear.value_heads % model->linear.key_heads)
        REFUSE(s, "linear_num_value_heads must be a multiple of linear_num_key_heads");
    if (model->features & HAS_EXPERTS) {
        hf_read_experts(s, model, "num_experts");
        model->expert_hidden = setting_count(s, root, "moe_intermediate_size", MAX_WIDTH, 0);
        model->shared_hidden = setting_count(s, root, "shared_expert_intermediate_size", MAX_WIDTH, 512);
    }
}

static uint32_t values_per_key(const blueprint *model) {
    return model->linear.value_heads / model->linear.key_heads;
}

static uint32_t key_rows(const blueprint *model) {
    return model->linear.key_heads * model->linear.head_width;
}

/* Qwen3-Next has one matrix: for each key head its q, its k, its values and their z. GGUF has all q, all k
 * and all values in one, and z in another. */

static uint32_t joint_rows(const blueprint *model) {
    return 2 * key_rows(model) * (1 + values_per_key(model));
}

/* A row of the part that takes `heads` heads of each key head's rows, after `earlier` heads. */
static uint32_t joint_part(const blueprint *model, uint32_t index, uint32_t earlier, uint32_t heads) {
    uint32_t width = model->linear.head_width, group = joint_rows(model) / model->linear.key_heads;
    return index / (heads * width) * group + earlier * width + index % (heads * width);
}

static uint32_t joint_qkv(const blueprint *model, uint32_t index) {
    uint32_t keys = key_rows(model);
    return index < 2 * keys ? joint_part(model, index % keys, index / keys, 1)
                            : joint_part(model, index - 2 * keys, 2, values_per_key(model));
}

static uint32_t joint_z(const blueprint *model, uint32_t index) {
    return joint_part(model, index, 2 + values_per_key(model), values_per_key(model));
}

/* A Qwen3.5 checkpoint keeps each key head's value heads together. GGUF deals them out in turn. */

static uint32_t dealt_heads(const blueprint *model, uint32_t head) {
    return head % model->linear.key_heads * values_per_key(model) + head / model->linear.key_heads;
}

static uint32_t dealt_values(const blueprint *model, uint32_t index) {
    uint32_t width = model->linear.head_width;
    return dealt_heads(model, index / width) * width + index % width;
}

static uint32_t dealt_channels(const blueprint *model, uint32_t index) {
    uint32_t first = 2 * key_rows(model);
    return index < first ? index : first + dealt_values(model, index - first);
}

static const hf_place next_places[] = {
    {"attn_qkv.weight", "linear_attn.in_proj_qkvz.weight", joint_qkv, .stored_rows = joint_rows},
    {"attn_gate.weight", "linear_attn.in_proj_qkvz.weight", joint_z, .stored_rows = joint_rows},
    {"ssm_ba.weight", .name = "linear_attn.in_proj_ba.weight"},
    {"ssm_conv1d.weight", .name = "linear_attn.conv1d.weight"},
    {"ssm_a", .name = "linear_attn.A_log"},
    {"ssm_dt.bias", .name = "linear_attn.dt_bias"},
    {"ssm_out.weight", .name = "linear_attn.out_proj.weight"},
    {0},
};

static const hf_place qwen35_places[] = {
    {"attn_qkv.weight", "linear_attn.in_proj_qkv.weight", .rows = dealt_channels},
    {"attn_gate.weight", "linear_attn.in_proj_z.weight", .rows = dealt_values},
    {"ssm_beta.weight", "linear_attn.in_proj_b.weight", .rows = dealt_heads},
    {"ssm_alpha.weight", "linear_attn.in_proj_a.weight", .rows = dealt_heads},
    {"ssm_conv1d.weight", "linear_attn.conv1d.weight", .rows = dealt_channels},
    {"ssm_a", "linear_attn.A_log", .rows = dealt_heads},
    {"ssm_dt.bias", "linear_attn.dt_bias", .rows = dealt_heads},
    {"ssm_out.weight", "linear_attn.out_proj.weight", .columns = dealt_values},
    {0},
};

enum {
    HYBRID = HAS_POST_ATTENTION_NORM | HAS_QK_NORM | HAS_QUERY_GATE,
    QWEN35 = HYBRID | HAS_SPLIT_RATES | HAS_ROPE_SECTIONS,
    MIXTURE = HAS_EXPERTS | HAS_SHARED_EXPERT | HAS_SHARED_GATE
};

/* clang-format off */
static const char defaults[] =
    JSON({"max_position_embeddings": 32768, "head_dim": 256, "partial_rotary_factor": 0.25});
static const char only[] = JSON({"hidden_act": "silu", "attention_bias": false, "attn_output_gate": true,
                                 "norm_topk_prob": true, "decoder_sparse_step": 1, "mlp_only_layers": []});

#define HYBRID_FAMILY \
    .partial_rope = true, .centred_norms = true, .defaults = defaults, .only = only, .read = read_hybrid, \
    .ignored = "@(mtp|model.visual).*"

const hf_family qwen3next_family = {
    .model_type = "qwen3_next",
    .class_name = "Qwen3NextForCausalLM",
    .architecture = "qwen3next",
    .features = HYBRID | HAS_JOINT_RATES | MIXTURE,
    .places = next_places,
    HYBRID_FAMILY,
};

const hf_family qwen35_family = {
    .model_type = "qwen3_5_text",
    .class_name = "Qwen3_5ForCausalLM",
    .outer_type = "qwen3_5",
    .outer_class = "Qwen3_5ForConditionalGeneration",
    .architecture = "qwen35",
    .features = QWEN35 | HAS_DENSE_FFN,
    .places = qwen35_places,
    HYBRID_FAMILY,
};

const hf_family qwen35moe_family = {
    .model_type = "qwen3_5_moe_text",
    .class_name = "Qwen3_5MoeForCausalLM",
    .outer_type = "qwen3_5_moe",
    .outer_class = "Qwen3_5MoeForConditionalGeneration",
    .architecture = "qwen35moe",
    .features = QWEN35 | MIXTURE,
    .places = qwen35_places,
    HYBRID_FAMILY,
};
/* clang-format on */
