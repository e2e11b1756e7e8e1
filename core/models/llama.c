/* Llama 2 and 3, Mistral, SmolLM2. GGUF files order the rows of Q and K so that the rope pairs neighbours. */
#include "models/architectures.h"

static void build(model_builder *b) {
    sluice_tensor x = block_embed(b);
    while (block_next_layer(b)) {
        x = block_attention(b, x, (attention_style){.pairs = SLUICE_ROPE_ADJACENT});
        x = block_dense(b, x, (ffn_style){.activation = SLUICE_SWIGLU});
    }
    block_logits(b, x);
}

const architecture llama_architecture = {"llama", read_dense_dimensions, build};
