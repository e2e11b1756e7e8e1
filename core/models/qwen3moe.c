/* Qwen3-30B-A3B and its kin. Their softmax over all experts, renormalised over the chosen, is the route op's.
 */
#include "models/architectures.h"

static void build(model_builder *b) {
    sluice_tensor x = block_embed(b);
    while (block_next_layer(b)) {
        x = block_attention(b, x, (attention_style){.pairs = SLUICE_ROPE_HALVES, .head_norms = true});
        x = block_experts(b, x, (ffn_style){.activation = SLUICE_SWIGLU});
    }
    block_logits(b, x);
}

const architecture qwen3moe_architecture = {"qwen3moe", read_expert_dimensions, build};
