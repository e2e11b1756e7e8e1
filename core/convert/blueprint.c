/* The tensors of every architecture, as one table: a layer has the rows whose features it has. */
#include "convert/blueprint.h"

#include <stdio.h>

/* Features of one layer. */
enum { ATTENTION = 1 << 28, LINEAR = 1 << 29, MTP = 1 << 30 };

typedef enum {
    NONE,
    WIDTH,
    TWO_WIDTHS,
    VOCABULARY,
    QUERIES,
    GATED_QUERIES,
    KEYS,
    HEADS,
    HEAD,
    PAIRS,
    HIDDEN,
    EXPERT_HIDDEN,
    SHARED_HIDDEN,
    EXPERTS,
    CHANNELS,
    VALUES,
    VALUE_HEADS,
    RATES,
    LINEAR_HEAD,
    TAPS
} extent;

typedef struct {
    unsigned needs;
    char name[32];
    tensor_role role;
    extent shape[2];
    bool per_expert;
} tensor_row;

/* clang-format off */
static const tensor_row model_rows[] = {
    {0,                 "token_embd.weight",  ROLE_EMBEDDING,     .shape = {WIDTH, VOCABULARY}},
    {0,                 "output_norm.weight", ROLE_NORM,          .shape = {WIDTH}},
    {HAS_OUTPUT,        "output.weight",      ROLE_OUTPUT,        .shape = {WIDTH, VOCABULARY}},
    {HAS_ROPE_DIVISORS, "rope_freqs.weight",  ROLE_ROPE_DIVISORS, .shape = {PAIRS}},
};

static const tensor_row layer_rows[] = {
    {0,                         "attn_norm.weight",   ROLE_NORM,             .shape = {WIDTH}},
    {ATTENTION,                 "attn_q.weight",      ROLE_PROJECTION,       .shape = {WIDTH, GATED_QUERIES}},
    {ATTENTION,                 "attn_k.weight",      ROLE_PROJECTION,       .shape = {WIDTH, KEYS}},
    {ATTENTION,                 "attn_v.weight",      ROLE_VALUE,            .shape = {WIDTH, KEYS}},
    {HAS_QKV_BIAS,              "attn_q.bias",        ROLE_BIAS,             .shape = {QUERIES}},
    {HAS_QKV_BIAS,              "attn_k.bias",        ROLE_BIAS,             .shape = {KEYS}},
    {HAS_QKV_BIAS,              "attn_v.bias",        ROLE_BIAS,             .shape = {KEYS}},
    {ATTENTION | HAS_QK_NORM,   "attn_q_norm.weight", ROLE_NORM,             .shape = {HEAD}},
    {ATTENTION | HAS_QK_NORM,   "attn_k_norm.weight", ROLE_NORM,             .shape = {HEAD}},
    {HAS_SINKS,                 "attn_sinks.weight",  ROLE_BIAS,             .shape = {HEADS}},
    {ATTENTION,                 "attn_output.weight", ROLE_ATTENTION_OUTPUT, .shape = {QUERIES, WIDTH}},
    {HAS_ATTENTION_OUTPUT_BIAS, "attn_output.bias",   ROLE_BIAS,             .shape = {WIDTH}},

    {LINEAR,                   "attn_qkv.weight",   ROLE_LINEAR_QKV,       .shape = {WIDTH, CHANNELS}},
    {LINEAR,                   "attn_gate.weight",  ROLE_PROJECTION,       .shape = {WIDTH, VALUES}},
    {LINEAR | HAS_JOINT_RATES, "ssm_ba.weight",     ROLE_PROJECTION,       .shape = {WIDTH, RATES}},
    {LINEAR | HAS_SPLIT_RATES, "ssm_beta.weight",   ROLE_PROJECTION,       .shape = {WIDTH, VALUE_HEADS}},
    {LINEAR | HAS_SPLIT_RATES, "ssm_alpha.weight",  ROLE_PROJECTION,       .shape = {WIDTH, VALUE_HEADS}},
    {LINEAR,                   "ssm_conv1d.weight", ROLE_CONVOLUTION,      .shape = {TAPS, CHANNELS}},
    {LINEAR,                   "ssm_a",             ROLE_DECAY,            .shape = {VALUE_HEADS}},
    {LINEAR,                   "ssm_dt.bias",       ROLE_BIAS,             .shape = {VALUE_HEADS}},
    {LINEAR,                   "ssm_norm.weight",   ROLE_LINEAR_NORM,      .shape = {LINEAR_HEAD}},
    {LINEAR,                   "ssm_out.weight",    ROLE_ATTENTION_OUTPUT, .shape = {VALUES, WIDTH}},

    {HAS_POST_ATTENTION_NORM, "post_attention_norm.weight", ROLE_NORM, .shape = {WIDTH}},
    {HAS_FFN_NORM,            "ffn_norm.weight",            ROLE_NORM, .shape = {WIDTH}},

    {HAS_DENSE_FFN, "ffn_gate.weight", ROLE_PROJECTION, .shape = {WIDTH, HIDDEN}},
    {HAS_DENSE_FFN, "ffn_up.weight",   ROLE_PROJECTION, .shape = {WIDTH, HIDDEN}},
    {HAS_DENSE_FFN, "ffn_down.weight", ROLE_FFN_OUTPUT, .shape = {HIDDEN, WIDTH}},
    {HAS_FFN_BIAS,  "ffn_gate.bias",   ROLE_BIAS,       .shape = {HIDDEN}},
    {HAS_FFN_BIAS,  "ffn_up.bias",     ROLE_BIAS,       .shape = {HIDDEN}},
    {HAS_FFN_BIAS,  "ffn_down.bias",   ROLE_BIAS,       .shape = {WIDTH}},

    {HAS_EXPERTS,                      "ffn_gate_inp.weight", ROLE_ROUTER, .shape = {WIDTH, EXPERTS}},
    {HAS_EXPERT_BIAS,                  "ffn_gate_inp.bias",   ROLE_BIAS,   .shape = {EXPERTS}},
    {HAS_EXPERTS | HAS_SIGMOID_ROUTER, "exp_probs_b.bias",    ROLE_BIAS,   .shape = {EXPERTS}},
    {HAS_EXPERTS,     "ffn_gate_exps.weight", ROLE_PROJECTION, {WIDTH, EXPERT_HIDDEN}, .per_expert = true},
    {HAS_EXPERTS,     "ffn_up_exps.weight",   ROLE_PROJECTION, {WIDTH, EXPERT_HIDDEN}, .per_expert = true},
    {HAS_EXPERTS,     "ffn_down_exps.weight", ROLE_FFN_OUTPUT, {EXPERT_HIDDEN, WIDTH}, .per_expert = true},
    {HAS_EXPERT_BIAS, "ffn_gate_exps.bias",   ROLE_BIAS,       {EXPERT_HIDDEN},        .per_expert = true},
    {HAS_EXPERT_BIAS, "ffn_up_exps.bias",     ROLE_BIAS,       {EXPERT_HIDDEN},        .per_expert = true},
    {HAS_EXPERT_BIAS, "ffn_down_exps.bias",   ROLE_BIAS,       {WIDTH},                .per_expert = true},

    {HAS_SHARED_GATE,   "ffn_gate_inp_shexp.weight", ROLE_SHARED_GATE, .shape = {WIDTH}},
    {HAS_SHARED_EXPERT, "ffn_gate_shexp.weight",     ROLE_PROJECTION,  .shape = {WIDTH, SHARED_HIDDEN}},
    {HAS_SHARED_EXPERT, "ffn_up_shexp.weight",       ROLE_PROJECTION,  .shape = {WIDTH, SHARED_HIDDEN}},
    {HAS_SHARED_EXPERT, "ffn_down_shexp.weight",     ROLE_FFN_OUTPUT,  .shape = {SHARED_HIDDEN, WIDTH}},
    {HAS_POST_FFN_NORM, "post_ffw_norm.weight",      ROLE_NORM,        .shape = {WIDTH}},

    {MTP,                     "nextn.eh_proj.weight",          ROLE_PROJECTION, .shape = {TWO_WIDTHS, WIDTH}},
    {MTP,                     "nextn.enorm.weight",            ROLE_NORM,       .shape = {WIDTH}},
    {MTP,                     "nextn.hnorm.weight",            ROLE_NORM,       .shape = {WIDTH}},
    {MTP,                     "nextn.shared_head_norm.weight", ROLE_NORM,       .shape = {WIDTH}},
    {MTP | HAS_MTP_EMBEDDING, "nextn.embed_tokens.weight",     ROLE_PROJECTION, .shape = {WIDTH, VOCABULARY}},
    {MTP | HAS_MTP_OUTPUT,    "nextn.shared_head_head.weight", ROLE_PROJECTION, .shape = {WIDTH, VOCABULARY}},
};
/* clang-format on */

static uint32_t size_of(const blueprint *model, extent which) {
    uint32_t queries = model->heads * model->head_width;
    const uint32_t sizes[] = {[NONE] = 1,
                              [WIDTH] = model->width,
                              [TWO_WIDTHS] = 2 * model->width,
                              [VOCABULARY] = model->vocabulary,
                              [QUERIES] = queries,
                              [GATED_QUERIES] = model->features & HAS_QUERY_GATE ? 2 * queries : queries,
                              [KEYS] = model->kv_heads * model->head_width,
                              [HEADS] = model->heads,
                              [HEAD] = model->head_width,
                              [PAIRS] = model->head_width / 2,
                              [HIDDEN] = model->hidden,
                              [EXPERT_HIDDEN] = model->expert_hidden ? model->expert_hidden : model->hidden,
                              [SHARED_HIDDEN] = model->shared_hidden,
                              [EXPERTS] = model->experts,
                              [CHANNELS] = (2 * model->linear.key_heads + model->linear.value_heads) *
                                           model->linear.head_width,
                              [VALUES] = model->linear.value_heads * model->linear.head_width,
                              [VALUE_HEADS] = model->linear.value_heads,
                              [RATES] = 2 * model->linear.value_heads,
                              [LINEAR_HEAD] = model->linear.head_width,
                              [TAPS] = model->linear.taps};
    return sizes[which];
}

static unsigned features_of(const blueprint *model, uint32_t layer) {
    unsigned features = model->features;
    if (layer < model->dense_layers)
        features = (features & ~(HAS_EXPERTS | HAS_SHARED_EXPERT)) | HAS_DENSE_FFN;
    if (layer >= model->layers)
        return features | ATTENTION | MTP;
    return features | (features & HAS_LINEAR_LAYERS && (layer + 1) % model->period ? LINEAR : ATTENTION);
}

static mix_rank rank_of(const blueprint *model, const tensor_row *row) {
    if (row->shape[1] == NONE || row->role == ROLE_ROUTER || row->role == ROLE_CONVOLUTION)
        return RANK_EXACT;
    if (row->per_expert && model->features & HAS_MXFP4_EXPERTS)
        return RANK_MXFP4;
    if (row->per_expert)
        return row->role == ROLE_FFN_OUTPUT ? RANK_EXPERT_OUTPUT : RANK_EXPERT_INPUT;
    if (row->role == (model->features & HAS_OUTPUT ? ROLE_OUTPUT : ROLE_EMBEDDING))
        return RANK_OUTPUT;
    if (row->role == ROLE_LINEAR_QKV)
        return RANK_QKV;
    return row->role == ROLE_VALUE || row->role == ROLE_FFN_OUTPUT ? RANK_SENSITIVE : RANK_USUAL;
}

static planned_tensor plan(const blueprint *model, const mix *type, const tensor_row *row, int32_t layer) {
    bool is_vector = row->shape[1] == NONE;
    planned_tensor tensor = {.kind = row->name,
                             .layer = layer,
                             .role = row->role,
                             .dimensions = is_vector ? 1 : 2,
                             .shape = {size_of(model, row->shape[0]), size_of(model, row->shape[1]), 1},
                             .matrices = row->per_expert ? model->experts : 1};
    tensor.columns = tensor.shape[is_vector];
    tensor.rows = tensor.shape[!is_vector];
    if (row->per_expert)
        tensor.shape[tensor.dimensions++] = model->experts;
    if (layer < 0)
        snprintf(tensor.name, sizeof tensor.name, "%s", row->name);
    else
        snprintf(tensor.name, sizeof tensor.name, "blk.%d.%s", layer, row->name);
    /* Values are counted among the layers that have them. */
    uint32_t every = row->role == ROLE_VALUE && model->features & HAS_LINEAR_LAYERS ? model->period : 1;
    tensor.format = mix_format(type, rank_of(model, row), (uint32_t)MAX(layer, 0) / every,
                               (model->layers + model->mtp_layers) / every, tensor.shape[0]);
    return tensor;
}

planned_tensor *blueprint_tensors(const blueprint *model, const mix *type, size_t *count, sluice_error *err) {
    uint32_t blocks = model->layers + model->mtp_layers;
    planned_tensor *tensors =
        allocate(COUNT_OF(model_rows) + blocks * COUNT_OF(layer_rows), sizeof *tensors, err);
    if (!tensors)
        return NULL;
    *count = 0;
    for (const tensor_row *row = model_rows; row < model_rows + COUNT_OF(model_rows); row++)
        if (!(row->needs & ~model->features))
            tensors[(*count)++] = plan(model, type, row, -1);
    for (uint32_t layer = 0; layer < blocks; layer++)
        for (const tensor_row *row = layer_rows; row < layer_rows + COUNT_OF(layer_rows); row++)
            if (!(row->needs & ~features_of(model, layer)))
                tensors[(*count)++] = plan(model, type, row, (int32_t)layer);
    return tensors;
}
