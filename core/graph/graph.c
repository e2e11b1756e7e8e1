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

bool graph_ok(const graph *g, sluice_error *err) {
    return !g->failed || FAIL(err, "%s", g->error.message);
}

void graph_free(graph *g) {
    arena_free(&g->memory);
    *g = (graph){0};
}

void *graph_alloc(graph *g, size_t count, size_t size) {
    void *memory = g->failed ? NULL : arena_alloc(&g->memory, count, size, &g->error);
    g->failed = !memory;
    return memory;
}

graph_value *graph_add_value(graph *g, const graph_value *model) {
    graph_value *added = graph_alloc(g, 1, sizeof *added);
    if (added) {
        *added = *model;
        added->next = g->values;
        g->values = added;
    }
    return added;
}

static sluice_tensor add_tensor(graph *g, graph_value value, sluice_tensor tensor) {
    value.unit = tensor_unit(&tensor);
    for (lane in = 0; in < LANES; in++)
        value.bytes[in] =
            value.rows == FIXED_ROWS ? tensor_bytes(&tensor) : graph_bytes(&value, g->capacity[in]);
    tensor.buffer = graph_add_value(g, &value);
    return tensor.buffer ? tensor : (sluice_tensor){0};
}

sluice_tensor graph_weight(graph *g, const gguf_tensor *weight) {
    return add_tensor(g, (graph_value){.kind = VALUE_WEIGHT, .rows = FIXED_ROWS, .weight = weight},
                      tensor_make(weight->format->id, weight->shape[0], weight->shape[1], weight->shape[2]));
}

sluice_tensor graph_fixed(graph *g, value_kind kind, sluice_tensor shape) {
    return add_tensor(g, (graph_value){.kind = kind, .rows = FIXED_ROWS}, shape);
}

sluice_tensor graph_recurrent(graph *g, uint32_t floats, uint32_t sequences, uint32_t rows) {
    sluice_tensor all = tensor_make(SLUICE_F32, floats, rows, 1);
    graph_value value = {.kind = VALUE_STATE, .rows = FIXED_ROWS};
    sluice_tensor seen = add_tensor(g, value, all);
    seen.shape[1] = sequences;
    return seen;
}

sluice_tensor graph_rows(graph *g, value_kind kind, uint32_t format, uint32_t width, row_kind rows) {
    return add_tensor(g, (graph_value){.kind = kind, .rows = rows},
                      tensor_make(format, width, g->capacity[LANE_LONG].rows[rows], 1));
}

sluice_tensor graph_like(graph *g, sluice_tensor like, uint32_t format, uint32_t width) {
    if (g->failed)
        return (sluice_tensor){0};
    return graph_rows(g, VALUE_TEMPORARY, format, width, ((const graph_value *)like.buffer)->rows);
}

graph_value *graph_twin(graph *g, const graph_value *value, site *home) {
    if (g->failed)
        return NULL;
    return graph_add_value(g, &(graph_value){.kind = VALUE_TEMPORARY,
                                             .rows = value->rows,
                                             .bytes = {value->bytes[LANE_LONG], value->bytes[LANE_SHORT]},
                                             .unit = value->unit,
                                             .home = home,
                                             .has_home = true});
}

void graph_add(graph *g, sluice_op op) {
    graph_node *node = graph_alloc(g, 1, sizeof *node);
    if (!node)
        return;
    op.size = sizeof op;
    sluice_error cause;
    if (!op_describe(op.kind)->check(&op, &cause)) {
        graph_fail(g, "layer %d: %s", g->layer, cause.message);
        return;
    }
    *node = (graph_node){.op = op, .layer = g->layer, .role = g->role};
    *(g->last_node ? &g->last_node->next : &g->nodes) = node;
    g->last_node = node;
}

bool graph_offer(graph *g, graph_node *node, site *s, sluice_fault *why_not) {
    graph_value scratch = {
        .kind = VALUE_TEMPORARY, .rows = FIXED_ROWS, .home = site_home(s), .has_home = true};
    graph_node bare = *node;
    bare.scratch = NULL;
    for (lane in = 0; in < LANES; in++) {
        sluice_op op;
        sluice_tensor shape;
        sluice_error cause;
        graph_bind(&bare, in, g->capacity[in], &op);
        if (!device_supports(s->device, &op, &scratch.bytes[in], why_not))
            return false;
        if (!tensor_scratch(scratch.bytes[in], &shape, &cause))
            graph_fail(g, "%s", cause.message);
    }
    node->site = s;
    node->scratch = graph_add_value(g, &scratch);
    return true;
}

size_t graph_values_of(const graph_node *node, graph_value *values[MOST_OPERANDS + 1]) {
    size_t count = 0;
    if (node->from) {
        values[count++] = node->from;
        values[count++] = node->to;
        return count;
    }
    const op_info *info = op_describe(node->op.kind);
    for (size_t i = 0; i < info->operand_count; i++) {
        const sluice_tensor *tensor = op_tensor((sluice_op *)&node->op, &info->operands[i]);
        if (sluice_present(tensor))
            values[count++] = tensor->buffer;
    }
    if (node->scratch)
        values[count++] = node->scratch;
    return count;
}

static void locate(sluice_tensor *tensor, const graph_value *value, lane in) {
    tensor->buffer = value->places[in].buffer;
    tensor->offset += value->places[in].offset;
}

bool graph_bind(const graph_node *node, lane in, pass_size size, sluice_op *op) {
    const op_info *info = op_describe(node->op.kind);
    *op = node->op;
    for (size_t i = 0; i < info->operand_count; i++) {
        sluice_tensor *tensor = op_tensor(op, &info->operands[i]);
        if (!sluice_present(tensor))
            continue;
        const graph_value *value = tensor->buffer;
        locate(tensor, value, in);
        if (value->rows != FIXED_ROWS)
            tensor->shape[1] = size.rows[value->rows];
        if (!tensor->shape[1])
            return false;
    }
    if (node->scratch) {
        sluice_error checked_already;
        tensor_scratch(node->scratch->bytes[in], &op->scratch, &checked_already);
        locate(&op->scratch, node->scratch, in);
    }
    return true;
}

uint64_t graph_bytes(const graph_value *value, pass_size size) {
    return value->rows == FIXED_ROWS ? value->bytes[LANE_LONG] : value->unit * size.rows[value->rows];
}

void *graph_address(sluice_tensor tensor, lane in) {
    locate(&tensor, tensor.buffer, in);
    return sluice_row(&tensor, 0, 0);
}
