/* Qwen2 and Qwen2.5. */
#include "models/architectures.h"

static void build(model_builder *b) {
    sluice_tensor x = block_embed(b);
    while (block_next_layer(b)) {
        x = block_attention(b, x, (attention_style){.pairs = SLUICE_ROPE_HALVES, .biases = true});
        x = block_dense(b, x, (ffn_style){.activation = SLUICE_SWIGLU});
    }
    block_logits(b, x);
}

const architecture qwen2_architecture = {"qwen2", read_dense_dimensions, build};
