#include "models/keys.h"

#include <stdio.h>

/* Keys that change the result unless they have one of two values. Files write 0 for "not in use". */
static const struct {
    const char *name;
    double harmless[2];
} consequential[] = {
    {"attention.causal", {1, 1}},
    {"attention.clamp_kqv", {0, 0}},
    {"attention.max_alibi_bias", {0, 0}},
    {"attention.output_scale", {0, 0}},
    {"attention.scale", {0, 0}},
    {"attention.shared_kv_layers", {0, 0}},
    {"attention.sliding_window", {0, 0}},
    {"attention.temperature_scale", {0, 0}},
    {"attention.value_scale", {0, 1}},
    {"attn_logit_softcapping", {0, 0}},
    {"embedding_scale", {0, 1}},
    {"expert_count", {0, 0}},
    {"expert_gating_func", {0, 1}},
    {"expert_group_count", {0, 1}},
    {"expert_weights_norm", {1, 1}},
    {"expert_weights_scale", {0, 1}},
    {"final_logit_softcapping", {0, 0}},
    {"logit_scale", {0, 1}},
    {"residual_scale", {0, 1}},
    {"rope.scaling.alpha", {0, 1}},
    {"rope.scaling.yarn_attn_factor", {1, 1}},
    {"rope.scaling.yarn_ext_factor", {-1, 1}},
    {"rope.scaling.yarn_log_multiplier", {0, 0}},
    {"router_logit_softcapping", {0, 0}},
    {"swiglu_clamp_exp", {0, 0}},
    {"swiglu_clamp_shexp", {0, 0}},
    {"use_parallel_residual", {0, 0}},
};

_Static_assert(COUNT_OF(consequential) <= 64, "key_reader.handled has one bit for each");

typedef struct {
    char text[128];
} full_key;

/* NULL unless the key is there to be read. */
static const gguf_value *locate(key_reader *keys, const char *name, bool required, full_key *key) {
    snprintf(key->text, sizeof key->text, "%s.%s", keys->architecture, name);
    if (keys->failed)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(consequential); i++)
        if (!strcmp(name, consequential[i].name))
            keys->handled |= UINT64_C(1) << i;
    const gguf_value *found = gguf_find(keys->file, key->text);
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

const gguf_value *key_list(key_reader *keys, const char *name, uint32_t count) {
    full_key key;
    const gguf_value *value = locate(keys, name, false, &key);
    if (!value || !value->is_array)
        return NULL;
    if (gguf_type_bytes(value->type) && value->count >= count)
        return value;
    keys->failed = !FAIL(keys->err, "key %s must list %u numbers", key.text, count);
    return NULL;
}

static void expect_either(key_reader *keys, const char *name, double one, double other) {
    full_key key;
    const gguf_value *value = locate(keys, name, false, &key);
    if (value && !gguf_type_bytes(value->type))
        keys->failed = !FAIL(keys->err, "key %s must be a number", key.text);
    for (uint64_t i = 0; value && !keys->failed && i < value->count; i++) {
        double number = gguf_number_at(value, i);
        if (number != one && number != other)
            keys->failed =
                !FAIL(keys->err, "key %s is %g, which is not supported; the results would be wrong", key.text,
                      number);
    }
}

void key_expect(key_reader *keys, const char *name, double expected) {
    expect_either(keys, name, expected, expected);
}

void keys_refuse_unhandled(key_reader *keys) {
    for (size_t i = 0; i < COUNT_OF(consequential); i++)
        if (!(keys->handled >> i & 1))
            expect_either(keys, consequential[i].name, consequential[i].harmless[0],
                          consequential[i].harmless[1]);
}
