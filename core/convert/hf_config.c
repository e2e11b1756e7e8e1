/* The settings that families share, as transformers 4 and 5 spell them. */
#include "convert/hf_config.h"

#include "text/merge_rules.h"
#include "weights/json_file.h"

#include <math.h>
#include <strings.h>

enum { USUAL_SCALE_BLOCK = 128 };

#define FAMILY_ENTRY(name) &name##_family,
static const hf_family *const families[] = {HF_FAMILIES(FAMILY_ENTRY)};

static const char only_for_rope[] =
    "{\"beta_fast\": 32, \"beta_slow\": 1, \"mscale\": null, \"mscale_all_dim\": null,"
    " \"attention_factor\": null, \"full_attention\": null}";

static bool is_named(const char *type, const char *class_name, const char *our_type, const char *our_class) {
    return our_type && !strcmp(type, our_type) && (!class_name || !strcasecmp(class_name, our_class));
}

/* The outer model decides whether the output is tied. */
static void enter_text_config(hf_settings *s) {
    json_t *text = setting(s->root, "text_config"), *tied = setting(s->root, "tie_word_embeddings");
    if (!json_is_object(text))
        REFUSE(s, "text_config is missing");
    else if (tied && json_object_set(text, "tie_word_embeddings", tied))
        REFUSE(s, "out of memory");
    else
        s->root = text;
}

static const hf_family *find_family(hf_settings *s) {
    const char *type = setting_text(setting(s->root, "model_type"), "(no model_type)");
    const char *class_name = setting_text(json_array_get(setting(s->root, "architectures"), 0), NULL);
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        bool outer = is_named(type, class_name, families[i]->outer_type, families[i]->outer_class);
        if (outer)
            enter_text_config(s);
        if (outer || is_named(type, class_name, families[i]->model_type, families[i]->class_name))
            return families[i];
    }
    REFUSE(s, "cannot convert architecture '%.64s' (%.64s), only", type,
           class_name ? class_name : "no class");
    for (size_t i = 0; i < COUNT_OF(families); i++)
        error_set(s->err, "%s%s %s", s->err->message, i ? "," : "", families[i]->class_name);
    return NULL;
}

/* The tensors show which of them are quantised; only the size of a block is not to be seen there. */
static void read_quantisation(hf_settings *s, const json_t *file, uint32_t scale_block[2]) {
    const char *key = "quantization_config";
    const json_t *scheme = setting(setting(file, key) ? file : s->root, key);
    const char *method = setting_text(setting(scheme, "quant_method"), "another method");
    bool compressed = !strcmp(method, "compressed-tensors") &&
                      !strcmp(setting_text(setting(scheme, "format"), ""), "float-quantized") &&
                      !json_object_size(setting(scheme, "transform_config"));
    bool known =
        compressed || !strcmp(method, "fp8") || !strcmp(method, "fbgemm_fp8") || !strcmp(method, "mxfp4");
    if ((scheme && !known) || setting(file, "quantization"))
        REFUSE(s,
               "this checkpoint is already quantised (%.32s) to neither plain FP8 nor MXFP4; use the "
               "original or a GGUF file",
               method);
    const json_t *group = json_object_iter_value(json_object_iter(setting(scheme, "config_groups")));
    const json_t *block = compressed ? setting(setting(group, "weights"), "block_structure")
                                     : setting(scheme, "weight_block_size");
    for (size_t i = 0; i < 2; i++) {
        double size = json_number_value(json_array_get(block, 1 - i));
        scale_block[i] = size >= 1 && size <= MAX_WIDTH ? (uint32_t)size : USUAL_SCALE_BLOCK;
    }
}

static void read_shapes(hf_settings *s, blueprint *model) {
    const json_t *root = s->root;
    model->layers = setting_count(s, root, "num_hidden_layers", MAX_LAYERS, 0);
    model->width = setting_count(s, root, "hidden_size", MAX_WIDTH, 0);
    model->heads = setting_count(s, root, "num_attention_heads", MAX_HEADS, 0);
    model->kv_heads = setting_count(s, root, "num_key_value_heads", MAX_HEADS, model->heads);
    model->head_width =
        setting_count(s, root, "head_dim", MAX_WIDTH / MAX_HEADS, model->width / model->heads);
    if (model->features & HAS_DENSE_FFN || setting(root, "intermediate_size"))
        model->hidden = setting_count(s, root, "intermediate_size", MAX_WIDTH, 0);
    model->vocabulary = setting_count(s, root, "vocab_size", MAX_TOKENS, 0);
    model->context = setting_count(s, root, "max_position_embeddings", INT32_MAX, 0);
    model->epsilon = (float)setting_real(s, root, "rms_norm_eps", 1e-20, 1, 1e-6);
    if (model->heads % model->kv_heads)
        REFUSE(s, "num_attention_heads must be a multiple of num_key_value_heads");
    if (model->head_width % 2)
        REFUSE(s, "head_dim must be even");
}

static void read_scaling(hf_settings *s, const json_t *settings, const hf_family *family, blueprint *model) {
    const char *type =
        setting_text(setting(settings, setting_spelling(settings, "rope_type", "type")), "default");
    const char *original = "original_max_position_embeddings";
    blueprint_rope *rope = &model->rope;
    if (!strcmp(type, "default"))
        return;
    uint32_t trained = setting_count(s, setting(s->root, original) ? s->root : settings, original, INT32_MAX,
                                     model->context);
    if (!strcmp(type, "linear")) {
        rope->scaling = "linear";
    } else if (!strcmp(type, "yarn")) {
        rope->scaling = "yarn";
        rope->original_context = trained;
        if (json_is_false(setting(settings, "truncate")) != family->exact_yarn)
            REFUSE(s, "YaRN for %s is supported only with truncate = %s", family->model_type,
                   family->exact_yarn ? "false" : "true");
    } else if (!strcmp(type, "llama3") && family->optional & HAS_ROPE_DIVISORS) {
        model->features |= HAS_ROPE_DIVISORS;
        rope->original_context = trained;
        rope->low_turns = (float)setting_real(s, settings, "low_freq_factor", 1e-3, 1e6, 0);
        rope->high_turns =
            (float)setting_real(s, settings, "high_freq_factor", rope->low_turns * 1.001, 1e6, 0);
    } else {
        REFUSE(s, "rope scaling '%.64s' is not supported for %s", type, family->model_type);
    }
    rope->factor = (float)setting_real(s, settings, "factor", 1, 1e6, 0);
    /* People turn YaRN on to get the longer context, and seldom raise max_position_embeddings with it. */
    if (!strcmp(type, "yarn"))
        model->context = MAX(model->context, (uint32_t)fmin((double)trained * rope->factor, INT32_MAX));
}

static void read_rope(hf_settings *s, const hf_family *family, blueprint *model) {
    const char *key = setting_spelling(s->root, "rope_scaling", "rope_parameters"),
               *part = "partial_rotary_factor";
    const json_t *settings = setting(s->root, key);
    if (settings && !json_is_object(settings))
        REFUSE(s, "%s must be a JSON object", key);
    settings_require(s, settings, only_for_rope);
    if (!(model->features & HAS_ROPE_SECTIONS))
        settings_require(s, settings, "{\"mrope_section\": null}");
    const json_t *with_base = setting(settings, "rope_theta") ? settings : s->root;
    const json_t *with_part = setting(settings, part) ? settings : s->root;
    model->rope.base = (float)setting_real(s, with_base, "rope_theta", 2, 1e12, 10000);
    if (!family->partial_rope)
        settings_require(s, with_part, "{\"partial_rotary_factor\": 1}");
    model->rope.width = (uint32_t)(model->head_width * setting_real(s, with_part, part, 0, 1, 1));
    if (!model->rope.width || model->rope.width % 2)
        REFUSE(s, "%s must leave an even number of a head's dimensions", part);
    read_scaling(s, settings, family, model);
}

void hf_read_experts(hf_settings *s, blueprint *model, const char *count_key) {
    const char *key = setting_spelling(s->root, "num_local_experts", count_key);
    model->experts = setting_count(s, s->root, key, MAX_EXPERTS, 0);
    model->experts_used = setting_count(s, s->root, "num_experts_per_tok", model->experts, 0);
}

uint32_t hf_read_period(hf_settings *s, const blueprint *model, const char *other, uint32_t absent) {
    const json_t *types = setting(s->root, "layer_types");
    if (!types)
        return absent;
    uint32_t period = 1;
    while (period <= model->layers && !strcmp(setting_text(json_array_get(types, period - 1), ""), other))
        period++;
    for (uint32_t layer = 0; layer < model->layers; layer++)
        if (strcmp(setting_text(json_array_get(types, layer), ""),
                   (layer + 1) % period ? other : "full_attention") != 0)
            REFUSE(s, "layer_types must have full_attention at even intervals, and %s between", other);
    return period > model->layers ? MAX(period, absent) : period;
}

static void refuse_window(hf_settings *s, const blueprint *model) {
    uint32_t window = setting_count(s, s->root, "sliding_window", INT32_MAX, model->context);
    if (window < model->context)
        REFUSE(s,
               "sliding_window attention is not supported for this architecture; set max_position_embeddings "
               "to %u, within which the window changes nothing",
               window);
}

static void read_model(hf_settings *s, const hf_family *family, blueprint *model) {
    settings_default(s, family->defaults);
    settings_require(s, s->root, family->only);
    unsigned biases = (setting_is_on(s, "attention_bias") ? HAS_QKV_BIAS | HAS_ATTENTION_OUTPUT_BIAS : 0) |
                      (setting_is_on(s, "mlp_bias") ? HAS_FFN_BIAS : 0);
    *model = (blueprint){.architecture = family->architecture,
                         .features = family->features | (biases & family->optional) |
                                     (setting_is_on(s, "tie_word_embeddings") ? 0 : HAS_OUTPUT)};
    read_shapes(s, model);
    if (family->read)
        family->read(s, model);
    read_rope(s, family, model);
    if (family->has_window && family->has_window(s, model))
        refuse_window(s, model);
}

bool hf_config_read(const char *path, hf_config *out, sluice_error *err) {
    json_t *file = json_file_read(path, err);
    if (!file)
        return false;
    hf_settings s = {.root = file, .err = err};
    out->family = find_family(&s);
    if (out->family) {
        read_quantisation(&s, file, out->scale_block);
        read_model(&s, out->family, &out->model);
    }
    json_decref(file);
    return !s.failed || FAIL_WITHIN(err, "%s", path);
}
