/* Gives every value of a placed graph a home, and adds a copy wherever an op needs a value that lies in
 * another memory. Ports stay in host memory, and all copies pass through it. */
#ifndef SLUICE_GRAPH_PARTITION_H
#define SLUICE_GRAPH_PARTITION_H

#include "graph/graph.h"

bool graph_partition(graph *g, sluice_error *err);

#endif
