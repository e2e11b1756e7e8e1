/* A model's sizes and constants, read from its GGUF keys. */
#ifndef SLUICE_MODELS_DIMENSIONS_H
#define SLUICE_MODELS_DIMENSIONS_H

#include "models/keys.h"

enum { MAX_LAYERS = 1024, MAX_WIDTH = 1 << 18, MAX_HEAD_SIZE = 512 };

/* What a layer remembers of a sequence. The first two are kinds of KV cache. */
typedef enum { STATE_FULL, STATE_WINDOW, STATE_RECURRENT, CACHE_KINDS = STATE_RECURRENT } state_kind;

typedef struct {
    uint32_t key_heads, value_heads, head_size;
    uint32_t taps; /* of the convolution */
} delta_dimensions;

typedef struct {
    uint32_t layers;       /* that run */
    uint32_t draft_layers; /* follow those in the file, for multi-token prediction */
    uint32_t context, width, vocabulary;
    uint8_t states[MAX_LAYERS]; /* each layer's state_kind */
    float epsilon;

    uint32_t heads, kv_heads, head_size;
    uint32_t rotated;          /* dimensions of a head that the rope turns */
    uint32_t window;           /* 0 if no layer has one */
    bool smooth_yarn;          /* YaRN's ramp is not rounded to whole pairs, unless the file asks */
    bool unscaled_window_rope; /* windowed layers keep the rope of a short context */
    delta_dimensions delta;

    uint32_t hidden;       /* of a dense feed-forward block */
    uint32_t dense_layers; /* come before the first layer with experts */
    uint32_t experts, used_experts, expert_hidden;
    uint32_t shared_hidden; /* 0 without a shared expert */
    uint32_t gating;        /* sluice_gating */

    float embedding_scale, attention_scale, logit_scale;
    float branch_scale; /* of what each block adds to the residual stream */
    float expert_scale; /* of the routed experts' sum */
} dimensions;

/* What every transformer has. The scales start at their usual values. */
void read_common_dimensions(key_reader *keys, dimensions *d);
void read_dense_dimensions(key_reader *keys, dimensions *d);
/* A value that expert_hidden has already serves for files without that key. */
void read_expert_dimensions(key_reader *keys, dimensions *d);
/* Unless the file says otherwise, all but the last of every `period` layers have the window. */
void read_window_dimensions(key_reader *keys, dimensions *d, uint32_t period);
/* The gated DeltaNet layers, and which layers they are. */
void read_delta_dimensions(key_reader *keys, dimensions *d);
/* A scale for which absence or 0 means `usual`. */
float read_scale(key_reader *keys, const char *name, float usual);

#endif
