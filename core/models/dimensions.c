#include "models/dimensions.h"

#include <stdio.h>

enum { MAX_LAYERS = 1024, MAX_WIDTH = 1 << 18, MAX_HEADS = 512, MAX_EXPERTS = 4096, MAX_USED_EXPERTS = 64 };

typedef struct {
    char text[128];
} full_key;

/* Says whether the key is there to be read. */
static bool locate(key_reader *keys, const char *name, bool required, full_key *key) {
    snprintf(key->text, sizeof key->text, "%s.%s", keys->architecture, name);
    if (keys->failed)
        return false;
    bool found = gguf_find(keys->file, key->text);
    if (required && !found)
        keys->failed = !FAIL(keys->err, "key %s is missing", key->text);
    return found;
}

uint32_t key_count(key_reader *keys, const char *name, int64_t min, int64_t max, int64_t fallback) {
    full_key key;
    if (locate(keys, name, fallback == KEY_REQUIRED, &key))
        keys->failed = !gguf_get_int(keys->file, key.text, min, max, &fallback, keys->err);
    return (uint32_t)(keys->failed ? min : fallback);
}

double key_real(key_reader *keys, const char *name, double min, double max, double fallback) {
    full_key key;
    if (locate(keys, name, fallback == KEY_REQUIRED, &key))
        keys->failed = !gguf_get_float(keys->file, key.text, min, max, &fallback, keys->err);
    return fallback;
}

gguf_string key_text(key_reader *keys, const char *name) {
    full_key key;
    gguf_string text = {"", 0};
    if (locate(keys, name, false, &key))
        keys->failed = !gguf_get_string(keys->file, key.text, &text, keys->err);
    return text;
}

void read_common_dimensions(key_reader *keys, dimensions *d) {
    d->layers = key_count(keys, "block_count", 1, MAX_LAYERS, KEY_REQUIRED);
    d->context = key_count(keys, "context_length", 1, INT32_MAX, KEY_REQUIRED);
    d->width = key_count(keys, "embedding_length", 1, MAX_WIDTH, KEY_REQUIRED);
    d->heads = key_count(keys, "attention.head_count", 1, MAX_HEADS, KEY_REQUIRED);
    d->kv_heads = key_count(keys, "attention.head_count_kv", 1, d->heads, d->heads);
    d->head_size = key_count(keys, "attention.key_length", 2, MAX_HEAD_SIZE, d->width / d->heads);
    key_count(keys, "attention.value_length", d->head_size, d->head_size, d->head_size);
    d->rotated = key_count(keys, "rope.dimension_count", 2, d->head_size, d->head_size);
    d->epsilon = (float)key_real(keys, "attention.layer_norm_rms_epsilon", 0, 1, KEY_REQUIRED);
    if (!keys->failed &&
        (d->heads % d->kv_heads || !d->head_size || d->head_size > MAX_HEAD_SIZE || d->rotated % 2))
        keys->failed =
            !FAIL(keys->err, "%u heads over %u KV heads, of size %u with %u rotated, make no attention",
                  d->heads, d->kv_heads, d->head_size, d->rotated);
}

void read_dense_dimensions(key_reader *keys, dimensions *d) {
    d->hidden = key_count(keys, "feed_forward_length", 1, MAX_WIDTH, KEY_REQUIRED);
}

void read_expert_dimensions(key_reader *keys, dimensions *d) {
    d->experts = key_count(keys, "expert_count", 1, MAX_EXPERTS, KEY_REQUIRED);
    d->used_experts =
        key_count(keys, "expert_used_count", 1, MIN(d->experts, MAX_USED_EXPERTS), KEY_REQUIRED);
    d->expert_hidden = key_count(keys, "expert_feed_forward_length", 1, MAX_WIDTH, KEY_REQUIRED);
}
