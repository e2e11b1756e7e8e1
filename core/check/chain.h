/* Ops that feed one another, recorded together. A plugin may fuse those, so each must still leave its output.
 *
 * The ops have been held to their exact tolerances one by one. Those here are coarse: a share of the largest
 * value in a row, which a missing step, a stale position or a race exceeds. */
#ifndef SLUICE_CHECK_CHAIN_H
#define SLUICE_CHECK_CHAIN_H

#include "check/judge.h"

enum { CHAIN_MOST_OPS = 8, CHAIN_MOST_VALUES = 32, CHAIN_CASES = 8, CHAIN_QUICK_CASES = 4 };

typedef struct {
    sluice_tensor tensor; /* in `memory` */
    guarded memory;
    mirror mirror;
    float rms; /* of its random content; 0 if the chain's `index` fills it */
} chain_value;

typedef struct chain chain;
struct chain {
    sluice_op ops[CHAIN_MOST_OPS];
    double shares[CHAIN_MOST_OPS]; /* the error allowed in each op's outputs */
    size_t op_count;
    chain_value values[CHAIN_MOST_VALUES];
    size_t value_count;
    uint64_t random;
    bool out_of_memory;
    /* Optional: fills the I32 inputs, differently for each turn. */
    void (*index)(chain *c, int turn);
    char description[160];
};

/* Adds a tensor with memory of its own. */
sluice_tensor chain_add_value(chain *c, sluice_tensor shape, float rms);
/* Adds an op, for the caller to give its operands. */
sluice_op *chain_add_op(chain *c, sluice_op_kind kind, double share);

/* The steps of a model's layer, with weights of one format. The chain needs chain_free afterwards. */
void chain_build(chain *c, const format_info *format, size_t index);
/* For a device with replay. Replays it twice, with other contents each time. */
verdict chain_judge(chain *c, rig *r, sluice_error *why);
void chain_free(chain *c);

#endif
