/* A model's computation as a list of ops, built once for the largest pass and run for any smaller one.
 *
 * Until an op runs, the `buffer` of each of its tensors points to a graph_value, and `offset` counts from
 * that value's start. A view of part of a value is therefore just an edited sluice_tensor. */
#ifndef SLUICE_GRAPH_GRAPH_H
#define SLUICE_GRAPH_GRAPH_H

#include "base/arena.h"
#include "config/rules.h"
#include "device/devices.h"
#include "ops/ops.h"
#include "weights/gguf.h"

/* What a value has one row for. */
typedef enum { PER_TOKEN, PER_OUTPUT, PER_SPAN, FIXED_ROWS } row_kind;

typedef struct {
    uint32_t rows[FIXED_ROWS];
} pass_size;

typedef enum {
    VALUE_WEIGHT,    /* in the model file */
    VALUE_STATE,     /* lasts from pass to pass */
    VALUE_PORT,      /* written by the engine before a pass, or read after it */
    VALUE_TEMPORARY, /* shares memory with others that are not needed at the same time */
} value_kind;

typedef struct graph_value graph_value;
struct graph_value {
    graph_value *next;
    value_kind kind;
    row_kind rows;
    uint64_t bytes;
    bool grows;                   /* a cache whose size follows the context's */
    uint64_t recurrent_row_bytes; /* not 0 for a recurrent state */
    const gguf_tensor *weight;
    const struct graph_node *first_use, *last_use;
    void *buffer; /* set last, when memory exists */
    uint64_t offset;
};

typedef struct graph_node graph_node;
struct graph_node {
    graph_node *next;
    sluice_op op;
    int layer; /* -1 outside the layers */
    tensor_role role;
    const device *device; /* set by the planner, with the size of the op's scratch */
};

typedef struct {
    arena memory;
    pass_size capacity;
    graph_node *nodes, *last_node;
    graph_value *values;
    /* While building: the labels that new nodes get. After the first failure, calls add nothing and return
     * absent tensors, so a builder checks `failed` once, at its end. */
    int layer;
    tensor_role role;
    bool failed;
    sluice_error error;
} graph;

void graph_fail(graph *g, const char *format, ...) PRINTF_LIKE(2, 3);
void graph_free(graph *g);

sluice_tensor graph_weight(graph *g, const gguf_tensor *weight);
/* A value of one shape in every pass. */
sluice_tensor graph_fixed(graph *g, value_kind kind, sluice_tensor shape);
sluice_tensor graph_cache(graph *g, sluice_tensor shape, bool grows);
/* A state of `rows` rows of floats, of which ops see the first `sequences`. */
sluice_tensor graph_recurrent(graph *g, uint32_t floats, uint32_t sequences, uint32_t rows);
/* A value with as many rows as the pass has tokens, outputs or spans. */
sluice_tensor graph_rows(graph *g, value_kind kind, uint32_t format, uint32_t width, row_kind rows);
/* A temporary with the same rows as `like`. */
sluice_tensor graph_like(graph *g, sluice_tensor like, uint32_t format, uint32_t width);
/* Checks the op's shapes and appends it. */
void graph_add(graph *g, sluice_op op);

/* The value behind operand `index` of a node; NULL if that operand is absent. */
graph_value *graph_operand(const graph_node *node, size_t index);
/* The node's op as a backend gets it for a pass of this size. False if the pass leaves it nothing to do. */
bool graph_bind(const graph_node *node, pass_size size, sluice_op *op);
/* Where a port or state lies in host memory. */
void *graph_address(sluice_tensor tensor);

#endif
