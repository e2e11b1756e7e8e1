/* Where the time of the passes went, and how evenly tokens were routed. */
#ifndef SLUICE_GRAPH_PROFILE_H
#define SLUICE_GRAPH_PROFILE_H

#include "base/buffer.h"
#include "graph/graph.h"

typedef struct {
    uint64_t routings;
    uint32_t experts;
    double mean, least, most, unused; /* each summed over the routings */
} routing_totals;

typedef struct {
    buffer lines;    /* one for each kind of op on each device */
    uint32_t *loads; /* room for one routing's tokens per expert */
    routing_totals routing;
} profile;

bool profile_init(profile *p, const graph *g, sluice_error *err);
void profile_free(profile *p);
void profile_record(profile *p, const device *d, const sluice_op *op, uint32_t depth, double seconds);
/* Returns JSON text and starts the counts again. */
char *profile_report(profile *p, sluice_error *err);

#endif
