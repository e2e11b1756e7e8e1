#include "models/dimensions.h"

#include <math.h>

enum { MAX_HEADS = 512, MAX_EXPERTS = 4096, MAX_USED_EXPERTS = 64, MAX_WINDOW = 1 << 24, MAX_TAPS = 8 };

static void read_attention_dimensions(key_reader *keys, dimensions *d) {
    d->heads = key_count(keys, "attention.head_count", 1, MAX_HEADS, KEY_REQUIRED);
    d->kv_heads = key_count(keys, "attention.head_count_kv", 1, d->heads, d->heads);
    d->head_size = key_count(keys, "attention.key_length", 2, MAX_HEAD_SIZE, d->width / d->heads);
    key_count(keys, "attention.value_length", d->head_size, d->head_size, d->head_size);
    d->rotated = key_count(keys, "rope.dimension_count", 2, d->head_size, d->head_size);
    if (!keys->failed &&
        (d->heads % d->kv_heads || !d->head_size || d->head_size > MAX_HEAD_SIZE || d->rotated % 2))
        keys->failed =
            !FAIL(keys->err, "%u heads over %u KV heads, of size %u with %u rotated, make no attention",
                  d->heads, d->kv_heads, d->head_size, d->rotated);
    d->attention_scale = 1 / sqrtf((float)d->head_size);
}

void read_common_dimensions(key_reader *keys, dimensions *d) {
    uint32_t blocks = key_count(keys, "block_count", 1, MAX_LAYERS, KEY_REQUIRED);
    d->draft_layers = key_count(keys, "nextn_predict_layers", 0, blocks - 1, 0);
    d->layers = blocks - d->draft_layers;
    d->context = key_count(keys, "context_length", 1, INT32_MAX, KEY_REQUIRED);
    d->width = key_count(keys, "embedding_length", 1, MAX_WIDTH, KEY_REQUIRED);
    read_attention_dimensions(keys, d);
    d->epsilon = (float)key_real(keys, "attention.layer_norm_rms_epsilon", 0, 1, KEY_REQUIRED);
    d->embedding_scale = d->logit_scale = d->branch_scale = d->expert_scale = 1;
}

void read_dense_dimensions(key_reader *keys, dimensions *d) {
    d->hidden = key_count(keys, "feed_forward_length", 1, MAX_WIDTH, KEY_REQUIRED);
}

void read_expert_dimensions(key_reader *keys, dimensions *d) {
    d->experts = key_count(keys, "expert_count", 1, MAX_EXPERTS, KEY_REQUIRED);
    d->used_experts =
        key_count(keys, "expert_used_count", 1, MIN(d->experts, MAX_USED_EXPERTS), KEY_REQUIRED);
    d->expert_hidden = key_count(keys, "expert_feed_forward_length", 1, MAX_WIDTH,
                                 d->expert_hidden ? (int64_t)d->expert_hidden : KEY_REQUIRED);
}

/* The listed layers get `kind`. Without a list, all do but the last of every `period`. */
static void assign_states(dimensions *d, state_kind kind, const gguf_value *list, uint32_t period) {
    for (uint32_t layer = 0; layer < d->layers; layer++)
        if (list ? gguf_number_at(list, layer) != 0 : !period || (layer + 1) % period)
            d->states[layer] = (uint8_t)kind;
}

void read_window_dimensions(key_reader *keys, dimensions *d, uint32_t period) {
    const char *pattern = "attention.sliding_window_pattern";
    d->window = key_count(keys, "attention.sliding_window", 0, MAX_WINDOW, KEY_REQUIRED);
    const gguf_value *list = key_list(keys, pattern, d->layers);
    if (d->window)
        assign_states(d, STATE_WINDOW, list, list ? 0 : key_count(keys, pattern, 0, INT32_MAX, period));
    key_expect(keys, "attention.key_length_swa", d->head_size);
    key_expect(keys, "attention.value_length_swa", d->head_size);
    key_expect(keys, "rope.dimension_count_swa", d->rotated);
}

void read_delta_dimensions(key_reader *keys, dimensions *d) {
    delta_dimensions *delta = &d->delta;
    delta->taps = key_count(keys, "ssm.conv_kernel", 2, MAX_TAPS, KEY_REQUIRED);
    delta->head_size = key_count(keys, "ssm.state_size", 1, MAX_HEAD_SIZE, KEY_REQUIRED);
    delta->key_heads = key_count(keys, "ssm.group_count", 1, MAX_HEADS, KEY_REQUIRED);
    delta->value_heads = key_count(keys, "ssm.time_step_rank", 1, MAX_HEADS, KEY_REQUIRED);
    key_expect(keys, "ssm.inner_size", delta->head_size * delta->value_heads);
    if (!keys->failed && delta->value_heads % delta->key_heads)
        keys->failed = !FAIL(keys->err, "key %s.ssm.time_step_rank must be a multiple of ssm.group_count",
                             keys->architecture);
    const char *listed = "attention.recurrent_layers";
    const gguf_value *list = key_list(keys, listed, d->layers);
    if (!list)
        key_expect(keys, listed, NAN); /* no single number will do */
    assign_states(d, STATE_RECURRENT, list, key_count(keys, "full_attention_interval", 1, INT32_MAX, 4));
}

float read_scale(key_reader *keys, const char *name, float usual) {
    float scale = (float)key_real(keys, name, 0, 1e6, 0);
    return scale > 0 ? scale : usual;
}
