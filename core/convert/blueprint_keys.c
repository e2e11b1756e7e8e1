/* A blueprint as the keys that llama.cpp reads. */
#include "convert/blueprint.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    char text[96];
} key_name;

static key_name key(const blueprint *model, const char *name) {
    key_name full;
    snprintf(full.text, sizeof full.text, "%s.%s", model->architecture, name);
    return full;
}

static void put_counts(gguf_writer *writer, const blueprint *model, uint32_t rotated) {
    enum { SIGMOID = 2 };
    const struct {
        const char *name;
        uint32_t value; /* 0 where the key does not apply */
    } counts[] = {
        {"block_count", model->layers + model->mtp_layers},
        {"nextn_predict_layers", model->mtp_layers},
        {"leading_dense_block_count", model->dense_layers},
        {"context_length", model->context},
        {"embedding_length", model->width},
        {"feed_forward_length", model->hidden},
        {"vocab_size", model->vocabulary},
        {"attention.head_count", model->heads},
        {"attention.head_count_kv", model->kv_heads},
        {"attention.key_length", model->head_width},
        {"attention.value_length", model->head_width},
        {"attention.sliding_window", model->window},
        {model->window ? "attention.sliding_window_pattern" : "full_attention_interval", model->period},
        {"expert_count", model->experts},
        {"expert_used_count", model->experts_used},
        {"expert_feed_forward_length", model->expert_hidden},
        {"expert_shared_count", model->shared_experts},
        {"expert_shared_feed_forward_length", model->shared_experts ? 0 : model->shared_hidden},
        {"expert_gating_func", model->features & HAS_SIGMOID_ROUTER ? SIGMOID : 0},
        {"ssm.conv_kernel", model->linear.taps},
        {"ssm.state_size", model->linear.head_width},
        {"ssm.group_count", model->linear.key_heads},
        {"ssm.time_step_rank", model->linear.value_heads},
        {"ssm.inner_size", model->linear.value_heads * model->linear.head_width},
        {"rope.dimension_count", rotated},
        {"rope.scaling.original_context_length", model->rope.scaling ? model->rope.original_context : 0}};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (counts[i].value)
            gguf_put_u32(writer, key(model, counts[i].name).text, counts[i].value);
}

static void put_reals(gguf_writer *writer, const blueprint *model) {
    const struct {
        const char *name;
        float value; /* 0 where the key does not apply */
    } reals[] = {{"attention.layer_norm_rms_epsilon", model->epsilon},
                 {"rope.freq_base", model->rope.base},
                 {"rope.freq_base_swa", model->rope.window_base},
                 {"rope.scaling.factor", model->rope.scaling ? model->rope.factor : 0},
                 {"embedding_scale", model->scales.embedding},
                 {"residual_scale", model->scales.residual},
                 {"attention.scale", model->scales.attention},
                 {"logit_scale", model->scales.logit},
                 {"expert_weights_scale", model->scales.expert_weights}};
    for (size_t i = 0; i < COUNT_OF(reals); i++)
        if (reals[i].value != 0)
            gguf_put_f32(writer, key(model, reals[i].name).text, reals[i].value);
}

static void put_hyperparameters(gguf_writer *writer, const blueprint *model) {
    uint32_t rotated = model->rope.width ? model->rope.width : model->head_width, pairs = rotated / 2;
    put_counts(writer, model, rotated);
    put_reals(writer, model);
    if (model->rope.scaling)
        gguf_put_string(writer, key(model, "rope.scaling.type").text, model->rope.scaling);
    if (model->features & HAS_SIGMOID_ROUTER)
        gguf_put_bool(writer, key(model, "expert_weights_norm").text,
                      !(model->features & HAS_RAW_EXPERT_WEIGHTS));
    /* Text has the same position in all three, so any split that covers the pairs gives the same result. */
    const uint32_t sections[] = {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0};
    if (model->features & HAS_ROPE_SECTIONS)
        gguf_put_numbers(writer, key(model, "rope.dimension_sections").text, GGUF_I32, sections,
                         COUNT_OF(sections));
}

void blueprint_put(gguf_writer *writer, const blueprint *model, const mix *type,
                   const planned_tensor *tensors, size_t count) {
    gguf_put_string(writer, "general.architecture", model->architecture);
    gguf_put_u32(writer, "general.file_type", mix_label(type, model->features & HAS_MXFP4_EXPERTS));
    gguf_put_u32(writer, "general.quantization_version", GGUF_QUANTIZATION_VERSION);
    put_hyperparameters(writer, model);
    for (const planned_tensor *tensor = tensors; tensor < tensors + count; tensor++)
        gguf_put_tensor(writer, tensor->name, tensor->format, tensor->shape, tensor->dimensions);
}

/* Pairs that turn often within the original context keep their speed, slow ones are slowed by the factor,
 * and those between get a blend. */
bool blueprint_write_divisors(gguf_writer *writer, const blueprint *model, sluice_error *err) {
    const blueprint_rope *rope = &model->rope;
    for (uint32_t pair = 0; pair < model->head_width / 2; pair++) {
        double turns = rope->original_context * pow(rope->base, -2.0 * pair / model->head_width) / (2 * M_PI);
        double kept = fmin(fmax((turns - rope->low_turns) / (rope->high_turns - rope->low_turns), 0), 1);
        float divisor = (float)(1 / (kept + (1 - kept) / rope->factor));
        if (!gguf_write_data(writer, &divisor, sizeof divisor, err))
            return false;
    }
    return true;
}
