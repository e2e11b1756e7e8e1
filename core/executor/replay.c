#include "executor/replay.h"

static bool continues_run(const graph_node *node, const site *s) {
    return node && node->site == s && !node->from && !node->split;
}

static bool record(graph_node *first, uint32_t sequences, buffer *ops, sluice_error *err) {
    const device *d = first->site->device;
    sluice_fault fault = {0};
    ops->size = 0;
    for (const graph_node *node = first; node != first->recordings->end; node = node->next) {
        sluice_op *op = buffer_extend(ops, sizeof *op, err);
        if (!op)
            return false;
        graph_bind(node, LANE_SHORT, (pass_size){{sequences, sequences, sequences}}, op);
    }
    void **recording = &first->recordings->each[sequences - 1];
    *recording =
        d->replay->record(d->handle, (const sluice_op *)ops->data, ops->size / sizeof(sluice_op), &fault);
    return *recording || device_failed(d, "record a step", &fault, err);
}

bool replay_record(graph *g, sluice_error *err) {
    const uint32_t *rows = g->capacity[LANE_SHORT].rows;
    uint32_t most = MIN(MIN(rows[PER_SPAN], rows[PER_OUTPUT]), MOST_REPLAYED_SEQUENCES);
    buffer ops = {0};
    bool ok = true;
    for (graph_node *first = g->nodes, *end; ok && first; first = end) {
        end = first->next;
        if (!first->site->device->replay || !continues_run(first, first->site) ||
            !continues_run(end, first->site))
            continue;
        while (continues_run(end, first->site))
            end = end->next;
        first->recordings = graph_alloc(g, 1, sizeof *first->recordings);
        ok = graph_ok(g, err);
        if (ok)
            first->recordings->end = end;
        for (uint32_t sequences = 1; ok && sequences <= most; sequences++)
            ok = record(first, sequences, &ops, err);
    }
    buffer_free(&ops);
    return ok;
}

void replay_forget(const graph *g) {
    for (const graph_node *node = g->nodes; node; node = node->next)
        for (size_t i = 0; node->recordings && i < MOST_REPLAYED_SEQUENCES && node->recordings->each[i]; i++)
            node->site->device->replay->forget(node->site->device->handle, node->recordings->each[i]);
}

void *replay_find(const pass *p, const graph_node *node) {
    uint32_t sequences = p->size.rows[PER_SPAN];
    bool is_step = p->lane == LANE_SHORT && !pass_reads_prompt(p) && p->size.rows[PER_OUTPUT] == sequences;
    return node->recordings && is_step && sequences <= MOST_REPLAYED_SEQUENCES && !p->profile->tracing
               ? node->recordings->each[sequences - 1]
               : NULL;
}

bool replay_run(const graph_node *node, void *recording, sluice_error *err) {
    const device *d = node->site->device;
    sluice_fault fault = {0};
    return d->replay->replay(d->handle, recording, &fault) || device_failed(d, "run a step", &fault, err);
}
