#include "graph/timing.h"

static double activation_bytes(const graph_node *node, pass_size size) {
    graph_value *values[MOST_OPERANDS + 1];
    uint64_t bytes = 0;
    for (size_t i = 0, count = graph_values_of(node, values); i < count; i++)
        bytes += values[i]->rows == FIXED_ROWS ? 0 : graph_bytes(values[i], size);
    return (double)bytes;
}

/* An op takes as long as its arithmetic or its reading, whichever is slower. */
double node_seconds(const graph_node *node, pass_size size, uint32_t depth) {
    const device_rates *rates = &node->site->rates;
    if (node->from) {
        double bytes = (double)graph_bytes(node->from, size);
        double latency = node->from->home ? rates->round_trip_seconds : rates->op_seconds;
        return bytes > 0 ? latency + seconds_at(bytes, rates->link_bytes_per_second) : 0;
    }
    sluice_op op;
    if (!graph_bind(node, LANE_LONG, size, &op))
        return 0;
    op_cost cost = op_describe(op.kind)->cost(&op, depth);
    double rate = op.kind == SLUICE_OP_ATTENTION ? rates->attention_operations_per_second
                                                 : rates->operations_per_second;
    return rates->op_seconds +
           MAX(seconds_at(cost.operations, rate),
               seconds_at(cost.bytes + activation_bytes(node, size), rates->bytes_per_second));
}
