/* How long a node should take, from its site's rates. */
#ifndef SLUICE_GRAPH_TIMING_H
#define SLUICE_GRAPH_TIMING_H

#include "graph/graph.h"

/* A rate of 0 is one that could not be measured. */
static inline double seconds_at(double amount, double rate) {
    return rate > 0 ? amount / rate : 0;
}

/* For a copy, or an op that is not split. */
double node_seconds(const graph_node *node, pass_size size, uint32_t depth);

#endif
