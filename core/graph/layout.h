/* The memory planner: gives every value that is not a weight, and every op's scratch, an offset. */
#ifndef SLUICE_GRAPH_LAYOUT_H
#define SLUICE_GRAPH_LAYOUT_H

#include "graph/graph.h"

typedef struct {
    uint64_t state_bytes;   /* the buffer of all VALUE_STATE values */
    uint64_t growing_bytes; /* the part of that which is in proportion to the context */
    uint64_t work_bytes;    /* the buffer of ports, temporaries and scratch */
} graph_layout;

bool graph_lay_out(graph *g, graph_layout *layout, sluice_error *err);

#endif
