/* The walk follows the order of execution. A value has a twin in each other memory that uses it, and those
 * that hold its latest content are `current`. */
#include "graph/partition.h"

typedef struct {
    graph *graph;
    graph_node **before; /* where a copy goes: just ahead of the node in hand */
    graph_node *inputs;  /* the copies of ports, which all go first so as not to break a run of ops */
    graph_node **inputs_end;
    int layer; /* of the node in hand */
} partitioner;

static graph_value *twin_at(graph *g, graph_value *value, site *home) {
    for (graph_value *twin = value; twin; twin = twin->twin)
        if (twin->home == home)
            return twin;
    graph_value *added = graph_twin(g, value, home);
    if (added) {
        added->twin = value->twin;
        value->twin = added;
    }
    return added;
}

static graph_value *current_twin(graph_value *value) {
    while (value && !value->current)
        value = value->twin;
    return value;
}

static void add_copy(partitioner *p, graph_value *from, graph_value *to) {
    graph_node *copy = graph_alloc(p->graph, 1, sizeof *copy);
    if (!copy)
        return;
    graph_node ***end = from->kind == VALUE_PORT ? &p->inputs_end : &p->before;
    *copy = (graph_node){.next = **end,
                         .from = from,
                         .to = to,
                         .layer = from->kind == VALUE_PORT ? -1 : p->layer,
                         .site = from->home ? from->home : to->home};
    **end = copy;
    *end = &copy->next;
    to->current = true;
}

/* The twin in this memory, holding whatever has been written so far. */
static graph_value *bring(partitioner *p, graph_value *value, site *home) {
    graph_value *wanted = twin_at(p->graph, value, home), *source = current_twin(value);
    if (!wanted || wanted->current || !source)
        return wanted;
    graph_value *host = twin_at(p->graph, value, NULL);
    if (host && !host->current)
        add_copy(p, source, host);
    if (host && home)
        add_copy(p, host, wanted);
    return wanted;
}

static void place_operand(partitioner *p, site *home, sluice_tensor *tensor, bool written) {
    graph_value *value = tensor->buffer;
    if (!value->has_home) {
        value->has_home = true;
        value->home = value->kind == VALUE_PORT ? NULL : home;
        value->current = !written;
    }
    if (value->kind != VALUE_PORT && value->kind != VALUE_TEMPORARY) {
        if (value->home != home)
            graph_fail(p->graph, "layer %d: two devices would share one cache", p->layer);
        return;
    }
    tensor->buffer = bring(p, value, home);
    for (graph_value *twin = value; written && twin; twin = twin->twin)
        twin->current = twin == tensor->buffer;
}

bool graph_partition(graph *g, sluice_error *err) {
    partitioner p = {.graph = g, .before = &g->nodes, .inputs_end = &p.inputs};
    for (graph_node *node = g->nodes; node && !g->failed; node = node->next) {
        const op_info *info = op_describe(node->op.kind);
        p.layer = node->layer;
        for (const op_operand *o = info->operands; !g->failed && o < info->operands + info->operand_count;
             o++)
            if (sluice_present(op_tensor(&node->op, o)))
                place_operand(&p, site_home(node->site), op_tensor(&node->op, o), o->written);
        p.before = &node->next;
    }
    for (graph_value *value = g->values; value; value = value->next)
        if (value->kind == VALUE_PORT)
            bring(&p, value, NULL);
    *p.inputs_end = g->nodes;
    g->nodes = p.inputs;
    return graph_ok(g, err);
}
