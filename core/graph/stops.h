/* Reading a recurrent state at points within a pass. Only the ops that carry the state run in pieces, so the
 * weights are still read, and the experts uploaded, once for the whole pass. */
#ifndef SLUICE_GRAPH_STOPS_H
#define SLUICE_GRAPH_STOPS_H

#include "graph/pass.h"

static inline bool carries_state(const graph_node *node) {
    return !node->from && (node->op.kind == SLUICE_OP_CAUSAL_CONV || node->op.kind == SLUICE_OP_DELTA);
}

/* Runs such a node for a pass that has stops, and adds its state's row at each to that stop's. */
bool run_with_stops(pass *p, const graph_node *node, sluice_error *err);

#endif
