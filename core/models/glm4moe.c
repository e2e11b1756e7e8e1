/* GLM-4.5 and its kin: dense layers first, then experts picked by sigmoids and a shared one. */
#include "models/architectures.h"
#include "models/weights.h"

enum { GGUF_SIGMOID_GATING = 2, MAX_SHARED_EXPERTS = 64 };

static void read_keys(key_reader *keys, dimensions *d) {
    read_expert_dimensions(keys, d);
    d->dense_layers = key_count(keys, "leading_dense_block_count", 0, d->layers, 0);
    if (d->dense_layers)
        read_dense_dimensions(keys, d);
    d->shared_hidden = d->expert_hidden * key_count(keys, "expert_shared_count", 0, MAX_SHARED_EXPERTS, 0);
    d->expert_scale = read_scale(keys, "expert_weights_scale", 1);
    key_expect(keys, "expert_gating_func", GGUF_SIGMOID_GATING);
    d->gating =
        key_count(keys, "expert_weights_norm", 0, 1, 0) ? SLUICE_GATING_SIGMOID : SLUICE_GATING_RAW_SIGMOID;
}

static void build(model_builder *b) {
    ffn_style ffn = {.norm = "post_attention_norm", .activation = SLUICE_SWIGLU};
    sluice_tensor x = block_embed(b);
    while (block_next_layer(b)) {
        bool head_norms = has_weight(b, "attn_q_norm.weight"); /* the 355B has them, and Air has not */
        x = block_attention(b, x, (attention_style){.pairs = SLUICE_ROPE_HALVES, .head_norms = head_norms});
        x = b->graph->layer < (int)b->dims->dense_layers ? block_dense(b, x, ffn) : block_experts(b, x, ffn);
    }
    block_logits(b, x);
}

const architecture glm4moe_architecture = {"glm4moe", read_keys, build};
