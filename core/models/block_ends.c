/* The two ends of a model: its ports, the embedding, and the logits. */
#include "models/blocks.h"
#include "models/steps.h"

static cache_ports ports_of_cache(model_builder *b) {
    graph *g = b->graph;
    cache_ports ports = {.turns = graph_rows(g, VALUE_PORT, SLUICE_F32, b->dims->rotated, PER_TOKEN)};
    ports.slots = graph_rows(g, VALUE_PORT, SLUICE_I32, 1, PER_TOKEN);
    ports.pages = graph_fixed(
        g, VALUE_PORT, tensor_make(SLUICE_I32, pages_per_sequence(b->capacity), b->capacity.sequences, 1));
    return ports;
}

void block_ports(model_builder *b) {
    graph *g = b->graph;
    model_capacity most = b->capacity;
    g->layer = -1;
    g->capacity[LANE_LONG] = (pass_size){{[PER_TOKEN] = most.chunk,
                                          [PER_OUTPUT] = most.outputs,
                                          [PER_SPAN] = MIN(most.sequences, most.chunk)}};
    uint32_t few = short_chunk(most);
    g->capacity[LANE_SHORT] =
        (pass_size){{[PER_TOKEN] = few,
                     [PER_OUTPUT] = MIN(most.outputs, MIN(few, MAX(most.sequences, SHORT_OUTPUTS))),
                     [PER_SPAN] = MIN(most.sequences, few)}};
    b->ports.tokens = graph_rows(g, VALUE_PORT, SLUICE_I32, 1, PER_TOKEN);
    b->ports.spans = graph_rows(g, VALUE_PORT, SLUICE_I32, sizeof(sluice_span) / sizeof(int32_t), PER_SPAN);
    for (state_kind kind = 0; kind < CACHE_KINDS; kind++)
        if (model_has_state(b->model, kind))
            b->ports.caches[kind] = ports_of_cache(b);
    b->ports.output_rows = graph_rows(g, VALUE_PORT, SLUICE_I32, 1, PER_OUTPUT);
    b->ports.logits = graph_rows(g, VALUE_PORT, SLUICE_F32, b->dims->vocabulary, PER_OUTPUT);
}

sluice_tensor block_embed(model_builder *b) {
    const dimensions *d = b->dims;
    b->graph->role = ROLE_EMBEDDING;
    sluice_tensor table = weight_matrix(b, "token_embd.weight", d->width, d->vocabulary);
    return step_combine(b, step_pick_rows(b, table, b->ports.tokens), d->embedding_scale, ABSENT, ABSENT);
}

bool block_next_layer(model_builder *b) {
    graph *g = b->graph;
    g->layer = g->failed || g->layer + 1 == (int)b->dims->layers ? -1 : g->layer + 1;
    return g->layer >= 0;
}

void block_logits(model_builder *b, sluice_tensor x) {
    const dimensions *d = b->dims;
    b->graph->role = ROLE_OUTPUT;
    /* The product is linear, and its input is far narrower than the logits. */
    sluice_tensor in = step_combine(b, step_norm(b, x, "output_norm"), d->logit_scale, ABSENT, ABSENT);
    const char *name = has_weight(b, "output.weight") ? "output.weight" : "token_embd.weight";
    step_project(b, in,
                 (sluice_projection){.weight = weight_matrix(b, name, d->width, d->vocabulary),
                                     .out = b->ports.logits});
}
