/* Runs a placed graph: owns its memory and hands each op to its device. A pass allocates nothing, and all of
 * it is driven from the calling thread; devices with queues work on meanwhile. */
#ifndef SLUICE_EXECUTOR_EXECUTOR_H
#define SLUICE_EXECUTOR_EXECUTOR_H

#include "executor/storage.h"
#include "graph/pass.h"
#include "placement/plan.h"
#include "weights/read_ahead.h"

typedef struct {
    plan *plan;
    storage storage;
    read_ahead *reader; /* NULL unless the weights exceed the memory */
    profile profile;
    pass passes[LANES];
    uint64_t *layer_tickets; /* for each site: the end of the layer that was queued last */
    uint32_t *loads;         /* room for one routing's tokens per expert */
    uint32_t *ids;           /* and for its ids, from a device */
} executor;

/* Starts from a zeroed executor. Call executor_free even after a failure. */
bool executor_init(executor *e, plan *p, const sluice_config *config, sluice_error *err);
void executor_free(executor *e);

/* Replaces the lane's pass. Its ports are filled already. */
void executor_begin(executor *e, lane in, pass_size size, sluice_span first_span);
/* Runs the rest of the pass, or only its next layer, or piece if it has a size for those. After a failure the
 * pass is over. */
bool executor_run(executor *e, lane in, bool one_layer, sluice_error *err);

/* Byte ranges of a VALUE_STATE, wherever it lies, in order with the passes. What is read is there on return.
 */
bool executor_copy_state(executor *e, const graph_value *state, uint64_t to, uint64_t from, uint64_t bytes,
                         sluice_error *err);
bool executor_read_state(executor *e, void *to, const graph_value *state, uint64_t from, uint64_t bytes,
                         sluice_error *err);
bool executor_write_state(executor *e, const graph_value *state, uint64_t to, const void *from,
                          uint64_t bytes, sluice_error *err);

#endif
