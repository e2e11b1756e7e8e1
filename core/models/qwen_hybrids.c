/* Qwen3-Next, Qwen3-Coder-Next and Qwen3.5: three gated DeltaNet layers to each of attention.
 *
 * Qwen3.5's files reorder the value heads, so that they take the key heads in turn. Its rope has three
 * streams of positions, which are equal for text. */
#include "models/architectures.h"

static void read_dense_keys(key_reader *keys, dimensions *d) {
    read_delta_dimensions(keys, d);
    read_dense_dimensions(keys, d);
}

static void read_expert_keys(key_reader *keys, dimensions *d) {
    read_delta_dimensions(keys, d);
    read_expert_dimensions(keys, d);
    d->shared_hidden = key_count(keys, "expert_shared_feed_forward_length", 1, MAX_WIDTH, KEY_REQUIRED);
}

static void build(model_builder *b, sluice_key_order order) {
    ffn_style ffn = {.norm = "post_attention_norm", .activation = SLUICE_SWIGLU, .gated_shared = true};
    attention_style attention = {.pairs = SLUICE_ROPE_HALVES, .head_norms = true, .gated = true};
    sluice_tensor x = block_embed(b);
    while (block_next_layer(b)) {
        x = layer_state(b) == STATE_RECURRENT ? block_delta(b, x, order) : block_attention(b, x, attention);
        x = b->dims->experts ? block_experts(b, x, ffn) : block_dense(b, x, ffn);
    }
    block_logits(b, x);
}

static void build_next(model_builder *b) {
    build(b, SLUICE_KEYS_GROUPED);
}

static void build_35(model_builder *b) {
    build(b, SLUICE_KEYS_TILED);
}

const architecture qwen3next_architecture = {"qwen3next", read_expert_keys, build_next};
const architecture qwen35_architecture = {"qwen35", read_dense_keys, build_35};
const architecture qwen35moe_architecture = {"qwen35moe", read_expert_keys, build_35};
