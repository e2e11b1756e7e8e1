/* The tensors of every architecture, as one table: a model has the rows whose features it has. */
#include "convert/blueprint.h"

#include <math.h>
#include <stdio.h>

typedef enum { NONE, WIDTH, VOCABULARY, QUERIES, KEYS, HEAD, PAIRS, HIDDEN, EXPERT_HIDDEN, EXPERTS } extent;

typedef struct {
    unsigned needs;
    char name[28];
    tensor_role role;
    extent shape[3];
    const char *hf_name;
    const char *fused_name;
    uint32_t fused_part, fused_parts;
    bool rotated; /* its rows are the input of rope */
} tensor_row;

/* clang-format off */
static const tensor_row model_rows[] = {
    {0,                 "token_embd.weight",  ROLE_EMBEDDING,     {WIDTH, VOCABULARY}, .hf_name = "model.embed_tokens.weight"},
    {0,                 "output_norm.weight", ROLE_NORM,          {WIDTH},             .hf_name = "model.norm.weight"},
    {HAS_OUTPUT,        "output.weight",      ROLE_OUTPUT,        {WIDTH, VOCABULARY}, .hf_name = "lm_head.weight"},
    {HAS_ROPE_DIVISORS, "rope_freqs.weight",  ROLE_ROPE_DIVISORS, {PAIRS},             .hf_name = NULL},
};

static const tensor_row layer_rows[] = {
    {0,             "attn_norm.weight",    ROLE_NORM,       {WIDTH},          .hf_name = "input_layernorm.weight"},
    {0,             "attn_q.weight",       ROLE_QUERY_KEY,  {WIDTH, QUERIES}, "self_attn.q_proj.weight", .rotated = true},
    {0,             "attn_k.weight",       ROLE_QUERY_KEY,  {WIDTH, KEYS},    "self_attn.k_proj.weight", .rotated = true},
    {0,             "attn_v.weight",       ROLE_VALUE,      {WIDTH, KEYS},    .hf_name = "self_attn.v_proj.weight"},
    {HAS_QKV_BIAS,  "attn_q.bias",         ROLE_BIAS,       {QUERIES},        "self_attn.q_proj.bias", .rotated = true},
    {HAS_QKV_BIAS,  "attn_k.bias",         ROLE_BIAS,       {KEYS},           "self_attn.k_proj.bias", .rotated = true},
    {HAS_QKV_BIAS,  "attn_v.bias",         ROLE_BIAS,       {KEYS},           .hf_name = "self_attn.v_proj.bias"},
    {HAS_QK_NORM,   "attn_q_norm.weight",  ROLE_NORM,       {HEAD},           .hf_name = "self_attn.q_norm.weight"},
    {HAS_QK_NORM,   "attn_k_norm.weight",  ROLE_NORM,       {HEAD},           .hf_name = "self_attn.k_norm.weight"},
    {0,             "attn_output.weight",  ROLE_ATTENTION_OUTPUT, {QUERIES, WIDTH}, .hf_name = "self_attn.o_proj.weight"},
    {HAS_ATTENTION_OUTPUT_BIAS, "attn_output.bias", ROLE_BIAS, {WIDTH},       .hf_name = "self_attn.o_proj.bias"},
    {0,             "ffn_norm.weight",     ROLE_NORM,       {WIDTH},          .hf_name = "post_attention_layernorm.weight"},
    {HAS_DENSE_FFN, "ffn_gate.weight",     ROLE_FFN_INPUT,  {WIDTH, HIDDEN},  .hf_name = "mlp.gate_proj.weight"},
    {HAS_DENSE_FFN, "ffn_up.weight",       ROLE_FFN_INPUT,  {WIDTH, HIDDEN},  .hf_name = "mlp.up_proj.weight"},
    {HAS_DENSE_FFN, "ffn_down.weight",     ROLE_FFN_OUTPUT, {HIDDEN, WIDTH},  .hf_name = "mlp.down_proj.weight"},
    {HAS_FFN_BIAS,  "ffn_gate.bias",       ROLE_BIAS,       {HIDDEN},         .hf_name = "mlp.gate_proj.bias"},
    {HAS_FFN_BIAS,  "ffn_up.bias",         ROLE_BIAS,       {HIDDEN},         .hf_name = "mlp.up_proj.bias"},
    {HAS_FFN_BIAS,  "ffn_down.bias",       ROLE_BIAS,       {WIDTH},          .hf_name = "mlp.down_proj.bias"},
    {HAS_EXPERTS,   "ffn_gate_inp.weight", ROLE_ROUTER,     {WIDTH, EXPERTS}, .hf_name = "mlp.gate.weight"},
    {HAS_EXPERTS,   "ffn_gate_exps.weight", ROLE_FFN_INPUT,  {WIDTH, EXPERT_HIDDEN, EXPERTS}, "gate_proj.weight",
     .fused_name = "gate_up_proj", 0, 2},
    {HAS_EXPERTS,   "ffn_up_exps.weight",   ROLE_FFN_INPUT,  {WIDTH, EXPERT_HIDDEN, EXPERTS}, "up_proj.weight",
     .fused_name = "gate_up_proj", 1, 2},
    {HAS_EXPERTS,   "ffn_down_exps.weight", ROLE_FFN_OUTPUT, {EXPERT_HIDDEN, WIDTH, EXPERTS}, "down_proj.weight",
     .fused_name = "down_proj", 0, 1},
};
/* clang-format on */

static mix_rank rank_of(const blueprint *model, const planned_tensor *tensor) {
    if (tensor->dimensions == 1 || tensor->role == ROLE_ROUTER)
        return RANK_EXACT;
    if (tensor->role == (model->features & HAS_OUTPUT ? ROLE_OUTPUT : ROLE_EMBEDDING))
        return RANK_OUTPUT;
    return tensor->role == ROLE_VALUE || tensor->role == ROLE_FFN_OUTPUT ? RANK_SENSITIVE : RANK_USUAL;
}

static planned_tensor plan(const blueprint *model, const mix *type, const tensor_row *row, uint32_t layer) {
    const uint32_t sizes[] = {[NONE] = 1,
                              [WIDTH] = model->width,
                              [VOCABULARY] = model->vocabulary,
                              [QUERIES] = model->heads * model->head_width,
                              [KEYS] = model->kv_heads * model->head_width,
                              [HEAD] = model->head_width,
                              [PAIRS] = model->head_width / 2,
                              [HIDDEN] = model->hidden,
                              [EXPERT_HIDDEN] = model->expert_hidden,
                              [EXPERTS] = model->experts};
    planned_tensor tensor = {.role = row->role,
                             .suffix = row->hf_name,
                             .fused_suffix = row->fused_name,
                             .fused_part = row->fused_part,
                             .fused_parts = row->fused_parts,
                             .interleave = row->rotated && model->features & HAS_ADJACENT_ROPE};
    for (size_t i = 0; i < COUNT_OF(tensor.shape); i++) {
        tensor.shape[i] = sizes[row->shape[i]];
        tensor.dimensions += row->shape[i] != NONE;
    }
    tensor.format = mix_format(type, rank_of(model, &tensor), layer, model->layers, tensor.shape[0]);
    return tensor;
}

planned_tensor *blueprint_tensors(const blueprint *model, const mix *type, size_t *count, sluice_error *err) {
    planned_tensor *tensors =
        allocate(COUNT_OF(model_rows) + model->layers * COUNT_OF(layer_rows), sizeof *tensors, err);
    if (!tensors)
        return NULL;
    planned_tensor *next = tensors;
    for (const tensor_row *row = model_rows; row < model_rows + COUNT_OF(model_rows); row++) {
        if (row->needs & ~model->features)
            continue;
        *next = plan(model, type, row, 0);
        snprintf(next->name, sizeof next->name, "%s", row->name);
        next++;
    }
    for (uint32_t layer = 0; layer < model->layers; layer++)
        for (const tensor_row *row = layer_rows; row < layer_rows + COUNT_OF(layer_rows); row++) {
            if (row->needs & ~model->features)
                continue;
            *next = plan(model, type, row, layer);
            snprintf(next->name, sizeof next->name, "blk.%u.%s", layer, row->name);
            snprintf(next->prefix, sizeof next->prefix, "model.layers.%u.%s", layer,
                     next->dimensions == 3 ? "mlp.experts." : "");
            next++;
        }
    *count = (size_t)(next - tensors);
    return tensors;
}

typedef struct {
    char text[96];
} key_name;

static key_name key(const blueprint *model, const char *name) {
    key_name full;
    snprintf(full.text, sizeof full.text, "%s.%s", model->architecture, name);
    return full;
}

static void put_hyperparameters(gguf_writer *writer, const blueprint *model) {
    const blueprint_rope *rope = &model->rope;
    const struct {
        const char *name;
        uint32_t value; /* 0 where the key does not apply */
    } counts[] = {{"block_count", model->layers},
                  {"context_length", model->context},
                  {"embedding_length", model->width},
                  {"feed_forward_length", model->hidden},
                  {"vocab_size", model->vocabulary},
                  {"attention.head_count", model->heads},
                  {"attention.head_count_kv", model->kv_heads},
                  {"attention.key_length", model->head_width},
                  {"attention.value_length", model->head_width},
                  {"expert_count", model->experts},
                  {"expert_used_count", model->experts_used},
                  {"expert_feed_forward_length", model->expert_hidden},
                  {"rope.dimension_count", model->head_width},
                  {"rope.scaling.original_context_length", rope->scaling ? rope->original_context : 0}};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (counts[i].value)
            gguf_put_u32(writer, key(model, counts[i].name).text, counts[i].value);
    gguf_put_f32(writer, key(model, "attention.layer_norm_rms_epsilon").text, model->epsilon);
    gguf_put_f32(writer, key(model, "rope.freq_base").text, rope->base);
    if (rope->scaling) {
        gguf_put_string(writer, key(model, "rope.scaling.type").text, rope->scaling);
        gguf_put_f32(writer, key(model, "rope.scaling.factor").text, rope->factor);
    }
}

void blueprint_put(gguf_writer *writer, const blueprint *model, const mix *type,
                   const planned_tensor *tensors, size_t count) {
    gguf_put_string(writer, "general.architecture", model->architecture);
    gguf_put_u32(writer, "general.file_type", type->file_type);
    gguf_put_u32(writer, "general.quantization_version", 2);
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
