/* gpt-oss: a window in every other layer, attention sinks, and biases everywhere. */
#include "models/architectures.h"

static void read_keys(key_reader *keys, dimensions *d) {
    read_expert_dimensions(keys, d);
    read_window_dimensions(keys, d, 2);
    d->smooth_yarn = true; /* as transformers has it; llama.cpp rounds */
}

static void build(model_builder *b) {
    attention_style attention = {
        .pairs = SLUICE_ROPE_HALVES, .biases = true, .output_bias = true, .sinks = true};
    ffn_style experts = {.norm = "post_attention_norm", .activation = SLUICE_CLAMPED_SWIGLU, .biases = true};
    sluice_tensor x = block_embed(b);
    while (block_next_layer(b)) {
        x = block_attention(b, x, attention);
        x = block_experts(b, x, experts);
    }
    block_logits(b, x);
}

const architecture gpt_oss_architecture = {"gpt-oss", read_keys, build};
