/* A pass under way, and the steps that it is made of, each entered in the profile. */
#ifndef SLUICE_GRAPH_PASS_H
#define SLUICE_GRAPH_PASS_H

#include "graph/profile.h"

/* A point within a pass of one sequence at which its recurrent state is wanted. */
typedef struct {
    int32_t tokens; /* of the pass that come before it: at least one, and not all */
    uint8_t *rows;  /* receives the row of each state in turn */
} pass_stop;

typedef struct {
    lane lane;
    pass_size size;
    sluice_span first_span;
    profile *profile;
    const graph_node *next; /* NULL once it has ended */
    /* Predicted time of the work queued since a layer's experts were last uploaded: the link is idle as long.
     */
    double link_idle_seconds;
    /* For a pass of one sequence. */
    int32_t piece_tokens;   /* if not 0, a lengthy op runs for at most so many tokens at a time */
    int32_t tokens_done;    /* of the next node */
    const pass_stop *stops; /* optional, in rising order */
    size_t stop_count;
    uint64_t stop_bytes; /* that each has received */
} pass;

/* Whether it reads more than one token of some sequence. */
static inline bool pass_reads_prompt(const pass *p) {
    return p->size.rows[PER_TOKEN] > p->size.rows[PER_SPAN];
}

/* Runs or queues a node's op, as `op` has it. `share` is how much of the op's usual work that is. */
bool pass_run_op(pass *p, const graph_node *node, const sluice_op *op, double share, sluice_error *err);
/* The same for an op as the graph has it, or a copy. A copy to the host is whole only after
 * pass_finish_reads. */
bool pass_run(pass *p, const graph_node *node, sluice_error *err);
bool pass_finish_reads(pass *p, const site *s, sluice_error *err);
/* Blocks until the site's compute queue has reached a ticket. */
bool pass_wait(pass *p, const site *s, uint64_t ticket, sluice_error *err);
/* Counts the tokens of each expert, from ids in host memory. */
void count_loads(const sluice_tensor *ids, uint32_t experts, uint32_t *loads);

#endif
