/* A model: its file, its architecture and the graph that the architecture builds. */
#ifndef SLUICE_MODELS_MODEL_H
#define SLUICE_MODELS_MODEL_H

#include "graph/graph.h"
#include "models/capacity.h"
#include "models/rope.h"

/* For the layers of one kind of cache; absent if the model has none. */
typedef struct {
    sluice_tensor turns, slots, pages;
} cache_ports;

/* What the engine fills before a pass, and the logits that it reads afterwards. */
typedef struct {
    sluice_tensor tokens, spans;
    cache_ports caches[CACHE_KINDS];
    sluice_tensor output_rows; /* the tokens of the pass that need logits */
    sluice_tensor logits;
} model_ports;

typedef struct {
    const sluice_model *model;
    const dimensions *dims;
    model_capacity capacity;
    graph *graph;
    model_ports ports;
} model_builder;

typedef struct {
    const char *name;
    /* Reads the keys beyond the common ones. */
    void (*read)(key_reader *keys, dimensions *d);
    /* Asks for each weight by name and shape, so building is also what checks a file. */
    void (*build)(model_builder *b);
} architecture;

struct sluice_model {
    arena memory;
    gguf *file;
    const architecture *architecture;
    dimensions dims;
    rope_table ropes[CACHE_KINDS];
    bool *runs; /* for each tensor of the file: false in the draft layers */
    sluice_model_info info;
};

bool model_has_state(const sluice_model *model, state_kind kind);
/* Builds into a zeroed graph, which the caller frees even after a failure. */
bool model_build(const sluice_model *model, model_capacity capacity, graph *g, model_ports *ports,
                 sluice_error *err);

#endif
