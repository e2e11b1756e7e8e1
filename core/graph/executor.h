/* Runs a placed graph: owns its memory and hands each op to its device. A pass allocates nothing. */
#ifndef SLUICE_GRAPH_EXECUTOR_H
#define SLUICE_GRAPH_EXECUTOR_H

#include "base/region.h"
#include "graph/layout.h"
#include "graph/profile.h"

typedef struct {
    graph *graph;
    region state, work;
    profile profile;
} executor;

/* `shards` has the address of each shard of the model file. Call executor_free even after a failure. */
bool executor_init(executor *e, graph *g, graph_layout layout, const uint8_t *const *shards,
                   sluice_error *err);
void executor_free(executor *e);
/* The ports are filled already. `depth`, the tokens before this pass, is for the profile. */
bool executor_run(executor *e, pass_size size, uint32_t depth, sluice_error *err);

#endif
