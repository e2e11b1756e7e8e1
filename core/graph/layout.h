/* The memory planner: decides which buffers there are, and where in them each value lies. Weights that stay
 * in host memory need none. */
#ifndef SLUICE_GRAPH_LAYOUT_H
#define SLUICE_GRAPH_LAYOUT_H

#include "base/buffer.h"
#include "graph/graph.h"

typedef enum { USE_WEIGHTS, USE_STATE, USE_POOL, USE_LONG_WORK, USE_SHORT_WORK, USES } buffer_use;

typedef struct graph_buffer graph_buffer;
struct graph_buffer {
    graph_buffer *next;
    site *home;
    buffer_use use;
    uint64_t bytes, unit;
    buffer live; /* while laying out: the extents in use, in rising order */
    void *handle;
};

typedef struct {
    graph_buffer *buffers;
    /* A device whose largest buffer is too small for a temporary, which cannot be kept in parts; or NULL. */
    const site *cramped;
} graph_layout;

/* The layout lasts as long as the graph. */
bool graph_lay_out(graph *g, graph_layout *layout, sluice_error *err);
uint64_t layout_bytes(const graph_layout *layout, const site *home, buffer_use use);

#endif
