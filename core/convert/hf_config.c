/* The architectures that can be converted, and their settings as transformers 4 and 5 spell them. */
#include "convert/hf_config.h"

#include "weights/json_file.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum {
    MAX_LAYERS = 1024,
    MAX_WIDTH = 1 << 18,
    MAX_HEADS = 512,
    MAX_EXPERTS = 4096,
    MAX_VOCABULARY = 1 << 22
};

/* Which layers use `sliding_window`. */
typedef enum { WINDOW_NEVER, WINDOW_ALWAYS, WINDOW_IF_ASKED, WINDOW_LATER_LAYERS_IF_ASKED } window_rule;

typedef struct {
    const char *model_type, *class_name, *gguf_name;
    unsigned features;
    unsigned optional; /* features that the config may turn on */
    window_rule window;
    const char *defaults; /* JSON: what transformers takes for absent keys */
    const char *only;     /* JSON: keys for which we handle one value only */
} hf_architecture;

#define QWEN_DEFAULTS \
    "\"max_position_embeddings\": 32768, \"sliding_window\": 4096, \"max_window_layers\": 28"

/* clang-format off */
static const hf_architecture architectures[] = {
    {"llama", "LlamaForCausalLM", "llama", HAS_DENSE_FFN | HAS_ADJACENT_ROPE,
     HAS_QKV_BIAS | HAS_ATTENTION_OUTPUT_BIAS | HAS_FFN_BIAS | HAS_ROPE_DIVISORS, WINDOW_NEVER,
     "{\"max_position_embeddings\": 2048}", "{}"},
    {"mistral", "MistralForCausalLM", "llama", HAS_DENSE_FFN | HAS_ADJACENT_ROPE, HAS_ROPE_DIVISORS, WINDOW_ALWAYS,
     "{\"max_position_embeddings\": 131072, \"sliding_window\": 4096, \"num_key_value_heads\": 8}", "{}"},
    {"qwen2", "Qwen2ForCausalLM", "qwen2", HAS_DENSE_FFN | HAS_QKV_BIAS, 0, WINDOW_LATER_LAYERS_IF_ASKED,
     "{" QWEN_DEFAULTS "}", "{}"},
    {"qwen3", "Qwen3ForCausalLM", "qwen3", HAS_DENSE_FFN | HAS_QK_NORM, 0, WINDOW_LATER_LAYERS_IF_ASKED,
     "{" QWEN_DEFAULTS ", \"head_dim\": 128}", "{\"attention_bias\": false}"},
    {"qwen3_moe", "Qwen3MoeForCausalLM", "qwen3moe", HAS_EXPERTS | HAS_QK_NORM, 0, WINDOW_IF_ASKED,
     "{" QWEN_DEFAULTS ", \"num_key_value_heads\": 4, \"num_experts_per_tok\": 8, \"norm_topk_prob\": false}",
     "{\"attention_bias\": false, \"norm_topk_prob\": true, \"decoder_sparse_step\": 1, \"mlp_only_layers\": []}"},
};
/* clang-format on */

static const char only_for_all[] = "{\"hidden_act\": \"silu\", \"partial_rotary_factor\": 1}";
static const char only_for_rope[] = "{\"partial_rotary_factor\": 1, \"beta_fast\": 32, \"beta_slow\": 1, "
                                    "\"truncate\": true, \"mscale\": null,"
                                    " \"mscale_all_dim\": null, \"attention_factor\": null, "
                                    "\"mrope_section\": null, \"full_attention\": null}";

/* Keeps the first failure, so that settings can be read one after another. */
typedef struct {
    json_t *root;
    bool failed;
    sluice_error *err;
} reader;

#define REFUSE(r, ...) ((r)->failed = (r)->failed || !FAIL((r)->err, __VA_ARGS__))

/* NULL for a key that is absent or null. */
static json_t *member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* Of two keys, the first if it is present. */
static const char *spelling(const json_t *object, const char *key, const char *other) {
    return member(object, key) ? key : other;
}

static const char *text_of(const json_t *value, const char *absent) {
    return !value ? absent : json_is_string(value) ? json_string_value(value) : "?";
}

/* An `absent` outside the range makes the key required. */
static double real(reader *r, const json_t *object, const char *key, double least, double most,
                   double absent) {
    const json_t *value = member(object, key);
    double number = !value ? absent : json_is_number(value) ? json_number_value(value) : NAN;
    if (number >= least && number <= most)
        return number;
    REFUSE(r, "%s %s be a number from %.10g to %.10g", key, value ? "must" : "is missing; it must", least,
           most);
    return least;
}

static uint32_t count(reader *r, const json_t *object, const char *key, uint32_t most, uint32_t absent) {
    double number = real(r, object, key, 1, most, absent);
    if (number != floor(number))
        REFUSE(r, "%s must be a whole number", key);
    return (uint32_t)number;
}

static bool is_on(reader *r, const char *key) {
    const json_t *value = member(r->root, key);
    if (value && !json_is_boolean(value))
        REFUSE(r, "%s must be true or false", key);
    return json_is_true(value);
}

static json_t *parse_constant(reader *r, const char *text) {
    json_t *value = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
    if (!value)
        REFUSE(r, "out of memory");
    return value;
}

static void require(reader *r, const json_t *object, const char *only) {
    json_t *wanted = parse_constant(r, only), *value;
    const char *key;
    json_object_foreach(wanted, key, value) {
        /* Python reads null as false. */
        const json_t *given = json_is_true(value) ? json_object_get(object, key) : member(object, key);
        if (!given || json_equal(given, value))
            continue;
        char *shown = json_dumps(given, JSON_ENCODE_ANY | JSON_REAL_PRECISION(8));
        REFUSE(r, "%s = %.100s is not supported: the converted model would give other results", key,
               shown ? shown : "this value");
        free(shown);
    }
    json_decref(wanted);
}

static const hf_architecture *find_architecture(const json_t *root, sluice_error *err) {
    const char *type = text_of(member(root, "model_type"), "(no model_type)");
    const char *class_name = text_of(json_array_get(member(root, "architectures"), 0), NULL);
    for (const hf_architecture *a = architectures; a < architectures + COUNT_OF(architectures); a++)
        if (!strcmp(type, a->model_type) && (!class_name || !strcasecmp(class_name, a->class_name)))
            return a;
    error_set(err, "cannot convert architecture '%.64s' (%.64s), only", type,
              class_name ? class_name : "no class");
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        error_set(err, "%s%s %s", err->message, i ? "," : "", architectures[i].class_name);
    return NULL;
}

static void read_shapes(reader *r, blueprint *model) {
    const json_t *root = r->root;
    model->layers = count(r, root, "num_hidden_layers", MAX_LAYERS, 0);
    model->width = count(r, root, "hidden_size", MAX_WIDTH, 0);
    model->heads = count(r, root, "num_attention_heads", MAX_HEADS, 0);
    model->kv_heads = count(r, root, "num_key_value_heads", MAX_HEADS, model->heads);
    model->head_width = count(r, root, "head_dim", MAX_WIDTH / MAX_HEADS, model->width / model->heads);
    model->hidden = count(r, root, "intermediate_size", MAX_WIDTH, 0);
    model->vocabulary = count(r, root, "vocab_size", MAX_VOCABULARY, 0);
    model->context = count(r, root, "max_position_embeddings", INT32_MAX, 0);
    model->epsilon = (float)real(r, root, "rms_norm_eps", 1e-20, 1, 1e-6);
    if (model->heads % model->kv_heads)
        REFUSE(r, "num_attention_heads must be a multiple of num_key_value_heads");
    if (model->head_width % 2)
        REFUSE(r, "head_dim must be even");
    if (model->features & HAS_EXPERTS) {
        model->experts = count(r, root, spelling(root, "num_local_experts", "num_experts"), MAX_EXPERTS, 0);
        model->experts_used = count(r, root, "num_experts_per_tok", model->experts, 0);
        model->expert_hidden = count(r, root, "moe_intermediate_size", MAX_WIDTH, 0);
    }
}

static void read_rope(reader *r, const hf_architecture *architecture, blueprint *model) {
    const char *key = spelling(r->root, "rope_scaling", "rope_parameters");
    const json_t *root = r->root, *settings = member(root, key);
    if (settings && !json_is_object(settings))
        REFUSE(r, "%s must be a JSON object", key);
    const char *type = text_of(member(settings, spelling(settings, "rope_type", "type")), "default");
    const char *original = "original_max_position_embeddings";
    blueprint_rope *rope = &model->rope;
    require(r, settings, only_for_rope);
    rope->base =
        (float)real(r, member(settings, "rope_theta") ? settings : root, "rope_theta", 2, 1e12, 10000);
    if (!strcmp(type, "default"))
        return;
    uint32_t trained =
        count(r, member(root, original) ? root : settings, original, INT32_MAX, model->context);
    if (!strcmp(type, "linear")) {
        rope->scaling = "linear";
    } else if (!strcmp(type, "yarn")) {
        rope->scaling = "yarn";
        rope->original_context = trained;
    } else if (!strcmp(type, "llama3") && architecture->optional & HAS_ROPE_DIVISORS) {
        model->features |= HAS_ROPE_DIVISORS;
        rope->original_context = trained;
        rope->low_turns = (float)real(r, settings, "low_freq_factor", 1e-3, 1e6, 0);
        rope->high_turns = (float)real(r, settings, "high_freq_factor", rope->low_turns * 1.001, 1e6, 0);
    } else {
        REFUSE(r, "rope scaling '%.64s' is not supported for %s", type, architecture->model_type);
    }
    rope->factor = (float)real(r, settings, "factor", 1, 1e6, 0);
    /* People turn YaRN on to get the longer context, and seldom raise max_position_embeddings with it. */
    if (!strcmp(type, "yarn"))
        model->context = MAX(model->context, (uint32_t)fmin((double)trained * rope->factor, INT32_MAX));
}

static bool has_window_layers(reader *r, window_rule rule, uint32_t layers) {
    if (rule == WINDOW_NEVER || rule == WINDOW_ALWAYS)
        return rule == WINDOW_ALWAYS;
    if (rule == WINDOW_IF_ASKED || !is_on(r, "use_sliding_window"))
        return is_on(r, "use_sliding_window");
    const json_t *types = member(r->root, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++)
        if (strcmp(text_of(json_array_get(types, i), ""), "full_attention") != 0)
            return true;
    return !types && real(r, r->root, "max_window_layers", 0, INT32_MAX, 0) < layers;
}

static void read_model(reader *r, const hf_architecture *architecture, blueprint *model) {
    json_t *defaults = parse_constant(r, architecture->defaults);
    if (json_object_update_missing(r->root, defaults))
        REFUSE(r, "out of memory");
    json_decref(defaults);
    if (member(r->root, "quantization_config") || member(r->root, "quantization"))
        REFUSE(r,
               "this checkpoint is already quantised (quantization_config); use the original or a GGUF file");
    require(r, r->root, only_for_all);
    require(r, r->root, architecture->only);

    unsigned biases = (is_on(r, "attention_bias") ? HAS_QKV_BIAS | HAS_ATTENTION_OUTPUT_BIAS : 0) |
                      (is_on(r, "mlp_bias") ? HAS_FFN_BIAS : 0);
    *model = (blueprint){.architecture = architecture->gguf_name,
                         .features = architecture->features | (biases & architecture->optional) |
                                     (is_on(r, "tie_word_embeddings") ? 0 : HAS_OUTPUT)};
    read_shapes(r, model);
    read_rope(r, architecture, model);
    if (has_window_layers(r, architecture->window, model->layers)) {
        uint32_t window = count(r, r->root, "sliding_window", INT32_MAX, model->context);
        if (window < model->context)
            REFUSE(
                r,
                "sliding_window attention is not supported; set max_position_embeddings to %u, within which "
                "the window changes nothing",
                window);
    }
}

bool hf_config_read(const char *path, blueprint *model, sluice_error *err) {
    reader r = {.root = json_file_read(path, err), .err = err};
    if (!r.root)
        return false;
    const hf_architecture *architecture = find_architecture(r.root, err);
    if (architecture)
        read_model(&r, architecture, model);
    json_decref(r.root);
    return (architecture && !r.failed) || FAIL_WITHIN(err, "%s", path);
}
