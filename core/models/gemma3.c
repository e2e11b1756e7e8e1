/* Gemma 3's text model: five windowed layers to each global one, and a norm after each block as well as
 * before. GGUF files have 1 added to their norm weights already. */
#include "models/architectures.h"

#include <math.h>

/* The 27B scales its scores by the width per head, and usual files have no key that says so. */
enum { LAYERS_OF_27B = 62 };

static void read_keys(key_reader *keys, dimensions *d) {
    read_dense_dimensions(keys, d);
    read_window_dimensions(keys, d, 6);
    d->unscaled_window_rope = true;
    d->embedding_scale = sqrtf((float)d->width);
    if (d->layers == LAYERS_OF_27B)
        d->attention_scale = sqrtf((float)d->heads / (float)d->width);
    d->attention_scale = read_scale(keys, "attention.scale", d->attention_scale);
}

static void build(model_builder *b) {
    attention_style attention = {
        .pairs = SLUICE_ROPE_HALVES, .head_norms = true, .after_norm = "post_attention_norm"};
    sluice_tensor x = block_embed(b);
    while (block_next_layer(b)) {
        x = block_attention(b, x, attention);
        x = block_dense(b, x, (ffn_style){.activation = SLUICE_GEGLU, .after_norm = "post_ffw_norm"});
    }
    block_logits(b, x);
}

const architecture gemma3_architecture = {"gemma3", read_keys, build};
