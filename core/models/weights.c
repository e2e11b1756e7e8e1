#include "models/weights.h"

#include <stdio.h>

typedef struct {
    char text[96];
} full_name;

static const gguf_tensor *find(const model_builder *b, const char *name, full_name *full) {
    if (b->graph->layer < 0)
        snprintf(full->text, sizeof full->text, "%s", name);
    else
        snprintf(full->text, sizeof full->text, "blk.%d.%s", b->graph->layer, name);
    return gguf_find_tensor(b->model->file, full->text);
}

bool has_weight(const model_builder *b, const char *name) {
    full_name full;
    return find(b, name, &full);
}

sluice_tensor weight_stack(model_builder *b, const char *name, uint32_t in, uint32_t out, uint32_t matrices) {
    full_name full;
    const gguf_tensor *t = find(b, name, &full);
    if (!t) {
        graph_fail(b->graph, "tensor %s is missing", full.text);
        return (sluice_tensor){0};
    }
    if (t->shape[0] != in || t->shape[1] != out || t->shape[2] != matrices)
        graph_fail(b->graph, "tensor %s has shape [%u, %u, %u], but the model's keys call for [%u, %u, %u]",
                   t->name, t->shape[0], t->shape[1], t->shape[2], in, out, matrices);
    return graph_weight(b->graph, t);
}

sluice_tensor weight_matrix(model_builder *b, const char *name, uint32_t in, uint32_t out) {
    return weight_stack(b, name, in, out, 1);
}

sluice_tensor weight_vector(model_builder *b, const char *name, uint32_t width) {
    full_name full;
    const gguf_tensor *t = find(b, name, &full);
    if (t && t->format->id != FORMAT_F32)
        graph_fail(b->graph, "tensor %s is %s, but norms and biases must be F32", t->name, t->format->name);
    return weight_matrix(b, name, width, 1);
}
