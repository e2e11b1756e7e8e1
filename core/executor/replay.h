/* Decoding steps as recordings: one for each run of ops on a device that can replay, and for each number of
 * sequences. All are made at start-up. */
#ifndef SLUICE_EXECUTOR_REPLAY_H
#define SLUICE_EXECUTOR_REPLAY_H

#include "graph/pass.h"

enum { MOST_REPLAYED_SEQUENCES = 32 };

typedef struct graph_recordings {
    const graph_node *end;               /* the node after the run */
    void *each[MOST_REPLAYED_SEQUENCES]; /* for 1 sequence and up */
} graph_recordings;

/* Call replay_forget even after a failure, with the queues drained. */
bool replay_record(graph *g, sluice_error *err);
void replay_forget(const graph *g);
/* The recording of the run that begins at this node, if there is one for the pass. */
void *replay_find(const pass *p, const graph_node *node);
bool replay_run(const graph_node *node, void *recording, sluice_error *err);

#endif
