#include "graph/executor.h"

#include "base/clock.h"

bool executor_init(executor *e, graph *g, graph_layout layout, const uint8_t *const *shards,
                   sluice_error *err) {
    *e = (executor){.graph = g};
    if (!region_new(&e->state, layout.state_bytes, false, "the KV cache", err) ||
        !region_new(&e->work, layout.work_bytes, true, "working memory", err))
        return false;
    for (graph_value *value = g->values; value; value = value->next) {
        if (value->kind == VALUE_WEIGHT) {
            value->buffer = (void *)shards[value->weight->shard];
            value->offset = value->weight->offset;
        } else {
            value->buffer = value->kind == VALUE_STATE ? e->state.data : e->work.data;
        }
    }
    return profile_init(&e->profile, g, err);
}

void executor_free(executor *e) {
    region_free(&e->state);
    region_free(&e->work);
    profile_free(&e->profile);
}

bool executor_run(executor *e, pass_size size, uint32_t depth, sluice_error *err) {
    for (const graph_node *node = e->graph->nodes; node; node = node->next) {
        sluice_op op;
        if (!graph_bind(node, size, &op))
            continue;
        op.scratch.buffer = e->work.data;
        double start = clock_seconds();
        if (!device_run(node->device, &op, err))
            return false;
        profile_record(&e->profile, node->device, &op, depth, clock_seconds() - start);
    }
    return true;
}
