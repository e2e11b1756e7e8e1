#include "graph/graph.h"

#include <stdarg.h>
#include <stdio.h>

void graph_fail(graph *g, const char *format, ...) {
    if (g->failed)
        return;
    g->failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(g->error.message, sizeof g->error.message, format, arguments);
    va_end(arguments);
}

void graph_free(graph *g) {
    arena_free(&g->memory);
    *g = (graph){0};
}

static void *graph_alloc(graph *g, size_t size) {
    void *memory = g->failed ? NULL : arena_alloc(&g->memory, 1, size, &g->error);
    g->failed = !memory;
    return memory;
}

static sluice_tensor add_value(graph *g, graph_value value, sluice_tensor tensor) {
    graph_value *added = graph_alloc(g, sizeof *added);
    if (!added)
        return (sluice_tensor){0};
    value.next = g->values;
    value.bytes = tensor_bytes(&tensor);
    *added = value;
    g->values = tensor.buffer = added;
    return tensor;
}

sluice_tensor graph_weight(graph *g, const gguf_tensor *weight) {
    return add_value(g, (graph_value){.kind = VALUE_WEIGHT, .rows = FIXED_ROWS, .weight = weight},
                     tensor_make(weight->format->id, weight->shape[0], weight->shape[1], weight->shape[2]));
}

sluice_tensor graph_fixed(graph *g, value_kind kind, sluice_tensor shape) {
    return add_value(g, (graph_value){.kind = kind, .rows = FIXED_ROWS}, shape);
}

sluice_tensor graph_cache(graph *g, sluice_tensor shape, bool grows) {
    return add_value(g, (graph_value){.kind = VALUE_STATE, .rows = FIXED_ROWS, .grows = grows}, shape);
}

sluice_tensor graph_recurrent(graph *g, uint32_t floats, uint32_t sequences, uint32_t rows) {
    sluice_tensor all = tensor_make(SLUICE_F32, floats, rows, 1);
    graph_value value = {.kind = VALUE_STATE, .rows = FIXED_ROWS, .recurrent_row_bytes = all.stride[0]};
    sluice_tensor seen = add_value(g, value, all);
    seen.shape[1] = sequences;
    return seen;
}

sluice_tensor graph_rows(graph *g, value_kind kind, uint32_t format, uint32_t width, row_kind rows) {
    return add_value(g, (graph_value){.kind = kind, .rows = rows},
                     tensor_make(format, width, g->capacity.rows[rows], 1));
}

sluice_tensor graph_like(graph *g, sluice_tensor like, uint32_t format, uint32_t width) {
    if (g->failed)
        return (sluice_tensor){0};
    return graph_rows(g, VALUE_TEMPORARY, format, width, ((const graph_value *)like.buffer)->rows);
}

graph_value *graph_operand(const graph_node *node, size_t index) {
    const sluice_tensor *tensor =
        op_tensor((sluice_op *)&node->op, &op_describe(node->op.kind)->operands[index]);
    return sluice_present(tensor) ? tensor->buffer : NULL;
}

void graph_add(graph *g, sluice_op op) {
    const op_info *info = op_describe(op.kind);
    graph_node *node = graph_alloc(g, sizeof *node);
    if (!node)
        return;
    op.size = sizeof op;
    sluice_error cause;
    if (!info->check(&op, &cause)) {
        graph_fail(g, "layer %d: %s", g->layer, cause.message);
        return;
    }
    *node = (graph_node){.op = op, .layer = g->layer, .role = g->role};
    *(g->last_node ? &g->last_node->next : &g->nodes) = node;
    g->last_node = node;
    for (size_t i = 0; i < info->operand_count; i++) {
        graph_value *value = graph_operand(node, i);
        if (value) {
            value->first_use = value->first_use ? value->first_use : node;
            value->last_use = node;
        }
    }
}

bool graph_bind(const graph_node *node, pass_size size, sluice_op *op) {
    const op_info *info = op_describe(node->op.kind);
    *op = node->op;
    for (size_t i = 0; i < info->operand_count; i++) {
        sluice_tensor *tensor = op_tensor(op, &info->operands[i]);
        if (!sluice_present(tensor))
            continue;
        const graph_value *value = tensor->buffer;
        tensor->buffer = value->buffer;
        tensor->offset += value->offset;
        if (value->rows != FIXED_ROWS)
            tensor->shape[1] = size.rows[value->rows];
        if (!tensor->shape[1])
            return false;
    }
    return true;
}

void *graph_address(sluice_tensor tensor) {
    const graph_value *value = tensor.buffer;
    return (char *)value->buffer + value->offset + tensor.offset;
}
