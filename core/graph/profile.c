#include "graph/profile.h"

#include "base/report.h"

#include <stdlib.h>

typedef struct {
    const device *device;
    sluice_op_kind kind;
    uint64_t calls;
    double seconds, operations;
} profile_line;

static profile_line *find_line(const profile *p, const device *d, sluice_op_kind kind) {
    profile_line *lines = (profile_line *)p->lines.data;
    for (size_t i = 0; i < p->lines.size / sizeof *lines; i++)
        if (lines[i].device == d && lines[i].kind == kind)
            return &lines[i];
    return NULL;
}

bool profile_init(profile *p, const graph *g, sluice_error *err) {
    uint32_t experts = 0;
    for (const graph_node *node = g->nodes; node; node = node->next) {
        profile_line line = {.device = node->device, .kind = node->op.kind};
        if (!find_line(p, line.device, line.kind) && !buffer_append(&p->lines, &line, sizeof line, err))
            return false;
        if (line.kind == SLUICE_OP_ROUTE)
            experts = MAX(experts, node->op.route.logits.shape[0]);
    }
    p->loads = allocate(experts, sizeof *p->loads, err);
    return p->loads;
}

void profile_free(profile *p) {
    buffer_free(&p->lines);
    free(p->loads);
}

static void record_routing(profile *p, const sluice_route_op *route) {
    uint32_t experts = route->logits.shape[0], used = route->ids.shape[0], tokens = route->ids.shape[1];
    memset(p->loads, 0, experts * sizeof *p->loads);
    for (uint32_t t = 0; t < tokens; t++) {
        const uint32_t *ids = sluice_row(&route->ids, t, 0);
        for (uint32_t k = 0; k < used; k++)
            p->loads[MIN(ids[k], experts - 1)]++;
    }
    uint32_t least = tokens, most = 0, unused = 0;
    for (uint32_t e = 0; e < experts; e++) {
        least = MIN(least, p->loads[e]);
        most = MAX(most, p->loads[e]);
        unused += !p->loads[e];
    }
    routing_totals *totals = &p->routing;
    totals->routings++;
    totals->experts = experts;
    totals->mean += (double)tokens * used / experts;
    totals->least += least;
    totals->most += most;
    totals->unused += (double)unused / experts;
}

void profile_record(profile *p, const device *d, const sluice_op *op, uint32_t depth, double seconds) {
    profile_line *line = find_line(p, d, op->kind);
    line->calls++;
    line->seconds += seconds;
    line->operations += op_describe(op->kind)->cost(op, depth).operations;
    if (op->kind == SLUICE_OP_ROUTE && op->route.ids.shape[1] > 1)
        record_routing(p, &op->route);
}

static json_t *describe_routing(routing_totals r) {
    double count = (double)r.routings;
    return json_pack("{si sf sf sf sf}", "count", (int)r.experts, "mean_tokens", r.mean / count, "min_tokens",
                     r.least / count, "max_tokens", r.most / count, "unused_share", r.unused / count);
}

char *profile_report(profile *p, sluice_error *err) {
    json_t *ops = json_array();
    profile_line *lines = (profile_line *)p->lines.data;
    for (profile_line *line = lines; line < lines + p->lines.size / sizeof *lines; line++) {
        if (line->calls)
            report_append(&ops, json_pack("{ss ss sI sf sf}", "op", op_describe(line->kind)->name, "device",
                                          line->device->info.name, "calls", (json_int_t)line->calls,
                                          "seconds", line->seconds, "operations", line->operations));
        *line = (profile_line){.device = line->device, .kind = line->kind};
    }
    json_t *report = p->routing.routings
                         ? json_pack("{so so}", "ops", ops, "experts", describe_routing(p->routing))
                         : json_pack("{so}", "ops", ops);
    p->routing = (routing_totals){0};
    return report_text(report, err);
}
