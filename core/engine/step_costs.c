/* The planner takes an op to last as long as its reading or its arithmetic, whichever is slower. For a few
 * tokens the two hardly overlap, and a draft that is priced too low loses time, so here they add up. */
#include "engine/step_costs.h"

#include "base/log.h"
#include "graph/timing.h"

/* A smaller model runs from the processor's caches, of which the rates say nothing, and finishes a reply
 * sooner than they could be measured. */
#define SMALLEST_MEASURED (32 * MIB)
#define SMALL_BYTES_PER_SECOND 2e10
#define SMALL_TOKEN_SHARE 0.1

/* A replayed step pays about this share of its ops' launches. One with a draft is not replayed. */
#define REPLAYED_LAUNCHES 0.5
/* Kernels share little work among the first few tokens: each reads the keys again, and multiplies slowly. */
enum { FEW_TOKENS = 4 };
#define FEW_TOKENS_SURCHARGE 1.0

static void assume_small(step_costs *c, const plan *p) {
    double step = (double)p->model->info.bytes / SMALL_BYTES_PER_SECOND;
    for (int32_t rows = 1; rows <= c->rows; rows++)
        c->passes[rows] = step * (1 + SMALL_TOKEN_SHARE * (rows - 1));
    c->snapshot = model_has_state(p->model, STATE_RECURRENT) ? step * SMALL_TOKEN_SHARE : 0;
}

static pass_size step_of(int32_t rows) {
    uint32_t tokens = (uint32_t)rows;
    return (pass_size){{[PER_TOKEN] = tokens, [PER_OUTPUT] = tokens, [PER_SPAN] = 1}};
}

static void price_state(step_costs *c, const graph_node *node, op_cost cost) {
    const device_rates *rates = &node->site->rates;
    const sluice_op *op = &node->op;
    if (op->kind == SLUICE_OP_DELTA || op->kind == SLUICE_OP_CAUSAL_CONV)
        c->snapshot += rates->op_seconds + seconds_at(2 * cost.bytes, rates->bytes_per_second);
    if (op->kind != SLUICE_OP_ATTENTION)
        return;
    attention_costs *a = &c->attention[op->attention.window ? STATE_WINDOW : STATE_FULL];
    a->reading += seconds_at(cost.bytes, rates->bytes_per_second);
    a->arithmetic += seconds_at(cost.operations, rates->attention_operations_per_second);
}

/* Adds what the planner leaves out. The experts' op counts the further experts that further tokens read. */
static void price_node(step_costs *c, const graph_node *node) {
    const device_rates *rates = &node->site->rates;
    sluice_op op;
    for (int32_t rows = 1; rows <= c->rows && graph_bind(node, LANE_SHORT, step_of(rows), &op); rows++) {
        op_cost cost = op_describe(op.kind)->cost(&op, 0);
        double each = seconds_at(cost.operations, rates->operations_per_second) / rows;
        c->passes[rows] += MIN((rows - 1) * each, seconds_at(cost.bytes, rates->bytes_per_second)) +
                           FEW_TOKENS_SURCHARGE * MIN(rows - 1, FEW_TOKENS) * each;
        if (rows == 1)
            price_state(c, node, cost);
    }
    if (node->site->device->replay)
        c->passes[1] -= (1 - REPLAYED_LAUNCHES) * rates->op_seconds;
}

static void predict(step_costs *c, const plan *p) {
    for (const graph_node *node = p->graph.nodes; node; node = node->next)
        if (!node->from && !node->split)
            price_node(c, node);
    for (int32_t rows = 1; rows <= c->rows; rows++)
        c->passes[rows] = MAX(c->passes[rows] + plan_predict_pass(p, step_of(rows), 0), c->passes[rows - 1]);
}

void step_costs_init(step_costs *c, plan *p) {
    sluice_error err;
    *c = (step_costs){.rows = (int32_t)MIN(p->graph.capacity[LANE_SHORT].rows[PER_OUTPUT], SHORT_OUTPUTS),
                      .window = (int32_t)p->model->dims.window};
    if (p->model->info.bytes < SMALLEST_MEASURED)
        assume_small(c, p);
    else if (plan_measure_used(p, &err))
        predict(c, p);
    else
        log_line(SLUICE_LOG_WARNING, "no tokens will be drafted, as the rates are unknown: %s", err.message);
    if (c->passes[1] <= 0)
        c->rows = 0;
}

double step_costs_attention(const step_costs *c, int32_t tokens, int32_t depth) {
    double seconds = 0;
    for (state_kind kind = 0; kind < CACHE_KINDS; kind++) {
        const attention_costs *a = &c->attention[kind];
        int32_t seen = kind == STATE_WINDOW ? MIN(depth, c->window) : depth;
        seconds += seen * (MIN(tokens, FEW_TOKENS) * a->reading + tokens * a->arithmetic);
    }
    return seconds;
}

double step_costs_added(const step_costs *c, int32_t rows, int32_t tokens, int32_t depth) {
    return c->passes[rows + 1] - c->passes[rows] + step_costs_attention(c, tokens + 1, depth) -
           step_costs_attention(c, tokens, depth);
}
