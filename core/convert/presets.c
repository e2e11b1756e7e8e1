/* The values are those of each model's config.json. */
#include "convert/presets.h"

#include "sluice_internal.h"

#include <strings.h>

/* clang-format off */
static const preset presets[] = {
    {"qwen3-30b-a3b", "Q4_K_M", {"qwen3moe", HAS_EXPERTS | HAS_QK_NORM | HAS_OUTPUT,
        .layers = 48, .width = 2048, .heads = 32, .kv_heads = 4, .head_width = 128, .hidden = 6144,
        .experts = 128, .experts_used = 8, .expert_hidden = 768,
        .vocabulary = 151936, .context = 40960, .epsilon = 1e-6f, .rope = {.base = 1e6f}}},
    {"qwen3-coder-30b-a3b", "Q4_K_M", {"qwen3moe", HAS_EXPERTS | HAS_QK_NORM | HAS_OUTPUT,
        .layers = 48, .width = 2048, .heads = 32, .kv_heads = 4, .head_width = 128, .hidden = 5472,
        .experts = 128, .experts_used = 8, .expert_hidden = 768,
        .vocabulary = 151936, .context = 262144, .epsilon = 1e-6f, .rope = {.base = 1e7f}}},
    {"qwen3-8b", "Q4_K_M", {"qwen3", HAS_DENSE_FFN | HAS_QK_NORM | HAS_OUTPUT,
        .layers = 36, .width = 4096, .heads = 32, .kv_heads = 8, .head_width = 128, .hidden = 12288,
        .vocabulary = 151936, .context = 40960, .epsilon = 1e-6f, .rope = {.base = 1e6f}}},
    {"qwen2.5-coder-7b", "Q4_K_M", {"qwen2", HAS_DENSE_FFN | HAS_QKV_BIAS | HAS_OUTPUT,
        .layers = 28, .width = 3584, .heads = 28, .kv_heads = 4, .head_width = 128, .hidden = 18944,
        .vocabulary = 152064, .context = 32768, .epsilon = 1e-6f, .rope = {.base = 1e6f}}},
    {"llama-3.1-8b", "Q4_K_M", {"llama", HAS_DENSE_FFN | HAS_ROPE_DIVISORS | HAS_OUTPUT,
        .layers = 32, .width = 4096, .heads = 32, .kv_heads = 8, .head_width = 128, .hidden = 14336,
        .vocabulary = 128256, .context = 131072, .epsilon = 1e-5f,
        .rope = {.base = 5e5f, .factor = 8, .original_context = 8192, .low_turns = 1, .high_turns = 4}}},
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
