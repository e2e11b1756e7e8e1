/* The blocks that architectures are made of. Each takes the residual stream and returns the new one.
 * Norms are named as their tensors are, without "blk.N." and ".weight". */
#ifndef SLUICE_MODELS_BLOCKS_H
#define SLUICE_MODELS_BLOCKS_H

#include "models/model.h"

/* block_ends.c */

void block_ports(model_builder *b);
sluice_tensor block_embed(model_builder *b);
/* Steps to the next layer, the first at the first call. False after the last. */
bool block_next_layer(model_builder *b);
void block_logits(model_builder *b, sluice_tensor x);

static inline state_kind layer_state(const model_builder *b) {
    return (state_kind)b->dims->states[b->graph->layer];
}

/* block_attention.c */

typedef struct {
    sluice_rope_pairs pairs;
    bool head_norms;  /* queries and keys are RMS-normalised within each head, before the rope */
    bool biases;      /* queries, keys and values must have biases; otherwise the file decides */
    bool output_bias; /* likewise */
    bool sinks;
    bool gated;             /* each query head is followed by a gate for that head's result */
    const char *after_norm; /* optional, of the block's result before it joins the stream */
} attention_style;

/* Keeps a full KV cache or a window, as the layer's state says. */
sluice_tensor block_attention(model_builder *b, sluice_tensor x, attention_style style);

/* block_delta.c */

/* Gated DeltaNet, for a layer whose state is recurrent. */
sluice_tensor block_delta(model_builder *b, sluice_tensor x, sluice_key_order order);

/* block_ffn.c */

typedef struct {
    const char *norm;       /* of the input; NULL is "ffn_norm" */
    const char *after_norm; /* as attention's */
    sluice_activation activation;
    bool biases;       /* the router and the experts must have biases; otherwise the file decides */
    bool gated_shared; /* the shared expert's result is multiplied by a gate */
} ffn_style;

sluice_tensor block_dense(model_builder *b, sluice_tensor x, ffn_style style);
/* With a shared expert if the dimensions have one. */
sluice_tensor block_experts(model_builder *b, sluice_tensor x, ffn_style style);

#endif
