/* A model's computation as a list of ops, built once for the largest pass and run for any smaller one.
 *
 * Until an op runs, the `buffer` of each of its tensors points to a graph_value, and `offset` counts from
 * that value's start. A view of part of a value is therefore just an edited sluice_tensor. */
#ifndef SLUICE_GRAPH_GRAPH_H
#define SLUICE_GRAPH_GRAPH_H

#include "base/arena.h"
#include "config/rules.h"
#include "graph/site.h"
#include "ops/ops.h"
#include "weights/gguf.h"

/* What a value has one row for. */
typedef enum { PER_TOKEN, PER_OUTPUT, PER_SPAN, FIXED_ROWS } row_kind;

typedef struct {
    uint32_t rows[FIXED_ROWS];
} pass_size;

/* Each lane has working memory of its own, so that a short pass can run between two layers of a long one. */
typedef enum { LANE_LONG, LANE_SHORT, LANES } lane;

typedef enum {
    VALUE_WEIGHT,    /* in the model file */
    VALUE_STATE,     /* lasts from pass to pass */
    VALUE_PORT,      /* written by the engine before a pass, or read after it */
    VALUE_TEMPORARY, /* shares memory with others that are not needed at the same time */
    VALUE_POOL,      /* a site's slots for experts */
} value_kind;

typedef struct graph_value graph_value;
struct graph_value {
    graph_value *next;
    value_kind kind;
    row_kind rows;
    uint64_t bytes[LANES];
    uint64_t unit; /* a matrix of a stack, or else a row */
    const gguf_tensor *weight;

    /* Set by graph_partition. */
    site *home;        /* NULL for host memory */
    graph_value *twin; /* the next copy of it, in another memory */
    bool has_home, current;

    /* Set by graph_lay_out, but for the handles, which come last. */
    const struct graph_node *first_use, *last_use;
    bool repeats; /* another value is the same weight in the same memory */
    struct graph_buffer *buffers[LANES];
    place places[LANES];
};

/* An op, or else a copy from one memory to another. */
typedef struct graph_node graph_node;
struct graph_node {
    graph_node *next;
    sluice_op op;
    graph_value *from, *to; /* NULL unless it is a copy */
    int layer;              /* -1 outside the layers */
    tensor_role role;

    /* Set by the planner. */
    site *site;
    graph_value *scratch;
    struct expert_split *split; /* not NULL where several devices share a layer's experts */
    graph_node *parts;          /* the nodes that such a split may run as well, in any order */

    struct graph_recordings *recordings; /* of a run of ops that begins here */
};

typedef struct {
    arena memory;
    pass_size capacity[LANES];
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
/* False, with the cause, if the graph has failed. */
bool graph_ok(const graph *g, sluice_error *err);
void graph_free(graph *g);
/* Zeroed memory that lasts as long as the graph. */
void *graph_alloc(graph *g, size_t count, size_t size);

sluice_tensor graph_weight(graph *g, const gguf_tensor *weight);
/* A value of one shape in every pass. */
sluice_tensor graph_fixed(graph *g, value_kind kind, sluice_tensor shape);
/* A state of `rows` rows of floats, of which ops see the first `sequences`. */
sluice_tensor graph_recurrent(graph *g, uint32_t floats, uint32_t sequences, uint32_t rows);
/* A value with as many rows as the pass has tokens, outputs or spans. */
sluice_tensor graph_rows(graph *g, value_kind kind, uint32_t format, uint32_t width, row_kind rows);
/* A temporary with the same rows as `like`. */
sluice_tensor graph_like(graph *g, sluice_tensor like, uint32_t format, uint32_t width);
/* A value like `model`, which need not be in the graph. */
graph_value *graph_add_value(graph *g, const graph_value *model);
/* A temporary of the same size as `value`, in the given memory. */
graph_value *graph_twin(graph *g, const graph_value *value, site *home);
/* Checks the op's shapes and appends it. */
void graph_add(graph *g, sluice_op op);

/* Asks the site whether it can run the node's op, and if so gives it the node, with its scratch. */
bool graph_offer(graph *g, graph_node *node, site *s, sluice_fault *why_not);

/* For going through a node and then its parts; NULL after the last. */
static inline const graph_node *graph_next_part(const graph_node *node, const graph_node *part) {
    return part == node ? node->parts : part->next;
}

/* Lists the values that a node touches, its scratch last, and returns their number. */
size_t graph_values_of(const graph_node *node, graph_value *values[MOST_OPERANDS + 1]);
/* The node's op as a backend gets it for a pass of this size. False if the pass leaves it nothing to do. */
bool graph_bind(const graph_node *node, lane in, pass_size size, sluice_op *op);
/* The part of a value that such a pass uses. */
uint64_t graph_bytes(const graph_value *value, pass_size size);
/* Where a tensor lies in host memory. */
void *graph_address(sluice_tensor tensor, lane in);

#endif
