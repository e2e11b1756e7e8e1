/* The names that most families use. */
#include "convert/hf_places.h"

uint32_t hf_up_half(const blueprint *model, uint32_t index) {
    return (model->expert_hidden ? model->expert_hidden : model->hidden) + index;
}

uint32_t hf_gate_up_rows(const blueprint *model) {
    return 2 * hf_up_half(model, 0);
}

/* Where rope turns neighbours, a head's rows i and i + half become rows 2i and 2i + 1. */
static uint32_t rope_order(const blueprint *model, uint32_t index) {
    uint32_t within = index % model->head_width;
    if (!(model->features & HAS_ADJACENT_ROPE))
        return index;
    return index - within + within / 2 + within % 2 * (model->head_width / 2);
}

static const hf_place usual_places[] = {
    {"token_embd.weight", .name = "embed_tokens.weight"},
    {"output_norm.weight", .name = "norm.weight"},
    {"output.weight", .name = "lm_head.weight"},
    {"attn_norm.weight", .name = "input_layernorm.weight"},
    {"attn_q.weight", "self_attn.q_proj.weight", .rows = rope_order},
    {"attn_k.weight", "self_attn.k_proj.weight", .rows = rope_order},
    {"attn_v.weight", .name = "self_attn.v_proj.weight"},
    {"attn_q.bias", "self_attn.q_proj.bias", .rows = rope_order},
    {"attn_k.bias", "self_attn.k_proj.bias", .rows = rope_order},
    {"attn_v.bias", .name = "self_attn.v_proj.bias"},
    {"attn_q_norm.weight", .name = "self_attn.q_norm.weight"},
    {"attn_k_norm.weight", .name = "self_attn.k_norm.weight"},
    {"attn_output.weight", .name = "self_attn.o_proj.weight"},
    {"attn_output.bias", .name = "self_attn.o_proj.bias"},
    {"ssm_norm.weight", .name = "linear_attn.norm.weight"},
    {"post_attention_norm.weight", .name = "post_attention_layernorm.weight"},
    {"ffn_norm.weight", .name = "post_attention_layernorm.weight"},
    {"ffn_gate.weight", .name = "mlp.gate_proj.weight"},
    {"ffn_up.weight", .name = "mlp.up_proj.weight"},
    {"ffn_down.weight", .name = "mlp.down_proj.weight"},
    {"ffn_gate.bias", .name = "mlp.gate_proj.bias"},
    {"ffn_up.bias", .name = "mlp.up_proj.bias"},
    {"ffn_down.bias", .name = "mlp.down_proj.bias"},
    {"ffn_gate_inp.weight", .name = "mlp.gate.weight"},
    {"ffn_gate_exps.weight", .name = "mlp.experts.#.gate_proj.weight"},
    {"ffn_gate_exps.weight", "mlp.experts.gate_up_proj", .stored_rows = hf_gate_up_rows},
    {"ffn_up_exps.weight", .name = "mlp.experts.#.up_proj.weight"},
    {"ffn_up_exps.weight", "mlp.experts.gate_up_proj", hf_up_half, .stored_rows = hf_gate_up_rows},
    {"ffn_down_exps.weight", .name = "mlp.experts.#.down_proj.weight"},
    {"ffn_down_exps.weight", .name = "mlp.experts.down_proj"},
    {"ffn_gate_inp_shexp.weight", .name = "mlp.shared_expert_gate.weight"},
    {"ffn_gate_shexp.weight", .name = "mlp.shared_expert.gate_proj.weight"},
    {"ffn_up_shexp.weight", .name = "mlp.shared_expert.up_proj.weight"},
    {"ffn_down_shexp.weight", .name = "mlp.shared_expert.down_proj.weight"},
    {0},
};

static const hf_place *search(const hf_place *places, const char *kind) {
    for (; places && places->kind; places++)
        if (hf_place_is(places, kind))
            return places;
    return NULL;
}

const hf_place *hf_places_of(const hf_family *family, const char *kind) {
    const hf_place *own = search(family->places, kind);
    return own ? own : search(usual_places, kind);
}
