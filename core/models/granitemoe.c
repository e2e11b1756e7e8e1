/* Granite 3's mixtures of experts: Llama's attention, with a constant scale at four places. */
#include "models/architectures.h"

static void read_keys(key_reader *keys, dimensions *d) {
    d->expert_hidden = key_count(keys, "feed_forward_length", 1, MAX_WIDTH, KEY_REQUIRED);
    read_expert_dimensions(keys, d);
    d->embedding_scale = read_scale(keys, "embedding_scale", 1);
    d->attention_scale = read_scale(keys, "attention.scale", d->attention_scale);
    d->branch_scale = read_scale(keys, "residual_scale", 1);
    d->logit_scale = (float)(1 / key_real(keys, "logit_scale", 1e-6, 1e6, KEY_REQUIRED));
    key_expect(keys, "rope.scaling.finetuned", true); /* false marks a Granite without the rope */
}

static void build(model_builder *b) {
    sluice_tensor x = block_embed(b);
    while (block_next_layer(b)) {
        x = block_attention(b, x, (attention_style){.pairs = SLUICE_ROPE_ADJACENT});
        x = block_experts(b, x, (ffn_style){.activation = SLUICE_SWIGLU});
    }
    block_logits(b, x);
}

const architecture granitemoe_architecture = {"granitemoe", read_keys, build};
