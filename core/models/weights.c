#include "models/weights.h"

#include <stdarg.h>
#include <stdio.h>

tensor_name weight_name(const char *format, ...) {
    tensor_name name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

static tensor_name full_name(const model_builder *b, const char *name) {
    return b->graph->layer < 0 ? weight_name("%s", name) : weight_name("blk.%d.%s", b->graph->layer, name);
}

static const gguf_tensor *find(const model_builder *b, const char *name) {
    return gguf_find_tensor(b->model->file, full_name(b, name).text);
}

bool has_weight(const model_builder *b, const char *name) {
    return find(b, name);
}

sluice_tensor weight_stack(model_builder *b, const char *name, uint32_t in, uint32_t out, uint32_t matrices) {
    const gguf_tensor *t = find(b, name);
    if (!t) {
        graph_fail(b->graph, "tensor %s is missing", full_name(b, name).text);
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

sluice_tensor weight_floats(model_builder *b, const char *name, uint32_t width, uint32_t rows) {
    const gguf_tensor *t = find(b, name);
    if (t && t->format->id != FORMAT_F32)
        graph_fail(b->graph, "tensor %s is %s, but norms and biases must be F32", t->name, t->format->name);
    return weight_matrix(b, name, width, rows);
}

sluice_tensor weight_vector(model_builder *b, const char *name, uint32_t width) {
    return weight_floats(b, name, width, 1);
}

sluice_tensor weight_bias(model_builder *b, const char *stem, uint32_t width, uint32_t rows, bool required) {
    tensor_name name = weight_name("%s.bias", stem);
    return required || has_weight(b, name.text) ? weight_floats(b, name.text, width, rows)
                                                : (sluice_tensor){0};
}
