/* The values are those of each model's config.json. */
#include "convert/presets.h"

#include "sluice_internal.h"

#include <strings.h>

/* clang-format off */
#define GPT_OSS .features = HAS_MXFP4_EXPERTS | HAS_OUTPUT, \
    .width = 2880, .heads = 64, .kv_heads = 8, .head_width = 64, .hidden = 2880, .period = 2, .window = 128, \
    .experts_used = 4, .expert_hidden = 2880, .vocabulary = 201088, .context = 131072, .epsilon = 1e-5f, \
    .rope = {.base = 150000, .scaling = "yarn", .factor = 32, .original_context = 4096}
#define QWEN_HYBRID(linear_value_heads, rope_base) .features = HAS_OUTPUT, \
    .head_width = 256, .period = 4, .context = 262144, .epsilon = 1e-6f, .rope = {.base = (rope_base), .width = 64}, \
    .linear = {.key_heads = 16, .value_heads = (linear_value_heads), .head_width = 128, .taps = 4}

static const preset presets[] = {
    {"qwen3-30b-a3b", "Q4_K_M", &qwen3moe_family, {.features = HAS_OUTPUT,
        .layers = 48, .width = 2048, .heads = 32, .kv_heads = 4, .head_width = 128, .hidden = 6144,
        .experts = 128, .experts_used = 8, .expert_hidden = 768,
        .vocabulary = 151936, .context = 40960, .epsilon = 1e-6f, .rope = {.base = 1e6f}}},
    {"qwen3-coder-30b-a3b", "Q4_K_M", &qwen3moe_family, {.features = HAS_OUTPUT,
        .layers = 48, .width = 2048, .heads = 32, .kv_heads = 4, .head_width = 128, .hidden = 5472,
        .experts = 128, .experts_used = 8, .expert_hidden = 768,
        .vocabulary = 151936, .context = 262144, .epsilon = 1e-6f, .rope = {.base = 1e7f}}},
    {"qwen3-8b", "Q4_K_M", &qwen3_family, {.features = HAS_OUTPUT,
        .layers = 36, .width = 4096, .heads = 32, .kv_heads = 8, .head_width = 128, .hidden = 12288,
        .vocabulary = 151936, .context = 40960, .epsilon = 1e-6f, .rope = {.base = 1e6f}}},
    {"qwen2.5-coder-7b", "Q4_K_M", &qwen2_family, {.features = HAS_OUTPUT,
        .layers = 28, .width = 3584, .heads = 28, .kv_heads = 4, .head_width = 128, .hidden = 18944,
        .vocabulary = 152064, .context = 32768, .epsilon = 1e-6f, .rope = {.base = 1e6f}}},
    {"llama-3.1-8b", "Q4_K_M", &llama_family, {.features = HAS_ROPE_DIVISORS | HAS_OUTPUT,
        .layers = 32, .width = 4096, .heads = 32, .kv_heads = 8, .head_width = 128, .hidden = 14336,
        .vocabulary = 128256, .context = 131072, .epsilon = 1e-5f,
        .rope = {.base = 5e5f, .factor = 8, .original_context = 8192, .low_turns = 1, .high_turns = 4}}},
    {"gpt-oss-20b", "MXFP4_MOE", &gpt_oss_family, {GPT_OSS, .layers = 24, .experts = 32}},
    {"gpt-oss-120b", "MXFP4_MOE", &gpt_oss_family, {GPT_OSS, .layers = 36, .experts = 128}},
    {"gemma-3-4b", "Q4_0_QAT", &gemma3_family, {
        .layers = 34, .width = 2560, .heads = 8, .kv_heads = 4, .head_width = 256, .hidden = 10240,
        .period = 6, .window = 1024, .vocabulary = 262144, .context = 131072, .epsilon = 1e-6f,
        .rope = {.base = 1e6f, .scaling = "linear", .factor = 8, .window_base = 1e4f}}},
    {"glm-4.5-air", "Q4_K_M", &glm4moe_family, {
        .features = HAS_QKV_BIAS | HAS_OUTPUT | HAS_MTP_EMBEDDING | HAS_MTP_OUTPUT,
        .layers = 46, .dense_layers = 1, .mtp_layers = 1,
        .width = 4096, .heads = 96, .kv_heads = 8, .head_width = 128, .hidden = 10944,
        .experts = 128, .experts_used = 8, .expert_hidden = 1408, .shared_experts = 1, .shared_hidden = 1408,
        .scales = {.expert_weights = 1},
        .vocabulary = 151552, .context = 131072, .epsilon = 1e-5f, .rope = {.base = 1e6f, .width = 64}}},
    {"qwen3-coder-next", "Q4_K_M", &qwen3next_family, {QWEN_HYBRID(32, 5e6f),
        .layers = 48, .width = 2048, .heads = 16, .kv_heads = 2, .hidden = 5120, .vocabulary = 151936,
        .experts = 512, .experts_used = 10, .expert_hidden = 512, .shared_hidden = 512}},
    {"qwen3.5-35b-a3b", "UD-Q4_K_XL", &qwen35moe_family, {QWEN_HYBRID(32, 1e7f),
        .layers = 40, .width = 2048, .heads = 16, .kv_heads = 2, .vocabulary = 248320,
        .experts = 256, .experts_used = 8, .expert_hidden = 512, .shared_hidden = 512}},
    {"qwen3.5-397b-a17b", "UD-IQ3_XXS", &qwen35moe_family, {QWEN_HYBRID(64, 1e7f),
        .layers = 60, .width = 4096, .heads = 32, .kv_heads = 2, .vocabulary = 248320,
        .experts = 512, .experts_used = 10, .expert_hidden = 1024, .shared_hidden = 1024}},
    {"qwen3.5-27b", "Q4_K_M", &qwen35_family, {QWEN_HYBRID(48, 1e7f),
        .layers = 64, .width = 5120, .heads = 24, .kv_heads = 4, .hidden = 17408, .vocabulary = 248320}},
};
/* clang-format on */

const char *sluice_synth_preset(size_t index) {
    return index < COUNT_OF(presets) ? presets[index].name : NULL;
}

const preset *preset_find(const char *name, sluice_error *err) {
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        if (!strcasecmp(name, presets[i].name))
            return &presets[i];
    error_set(err, "unknown preset '%.64s'; choose one of", name);
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        error_set(err, "%s%s %s", err->message, i ? "," : "", presets[i].name);
    return NULL;
}

blueprint preset_model(const preset *chosen) {
    blueprint model = chosen->model;
    model.architecture = chosen->family->architecture;
    model.features |= chosen->family->features;
    return model;
}
