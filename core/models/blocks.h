/* The blocks that architectures are made of. Each takes the residual stream and returns the new one. */
#ifndef SLUICE_MODELS_BLOCKS_H
#define SLUICE_MODELS_BLOCKS_H

#include "models/model.h"

typedef struct {
    sluice_rope_pairs pairs;
    bool head_norms; /* queries and keys are RMS-normalised within each head, before the rope */
    bool biases;     /* queries, keys and values must have biases; otherwise the file decides */
} attention_style;

void block_ports(model_builder *b);
sluice_tensor block_embed(model_builder *b);
/* Steps to the next layer, the first at the first call. False after the last. */
bool block_next_layer(model_builder *b);
/* Declares a full KV cache for the layer. */
sluice_tensor block_attention(model_builder *b, sluice_tensor x, attention_style style);
sluice_tensor block_dense(model_builder *b, sluice_tensor x);
sluice_tensor block_experts(model_builder *b, sluice_tensor x);
void block_logits(model_builder *b, sluice_tensor x);

#endif
