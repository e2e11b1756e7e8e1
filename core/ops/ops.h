/* What the core knows of each op: its operands, the shapes it accepts, its cost and a scalar reference. */
#ifndef SLUICE_OPS_OPS_H
#define SLUICE_OPS_OPS_H

#include "ops/tensor.h"

/* clang-format off */
#define EACH_OP(X)                                                                               \
    X(embed, EMBED) X(norm, NORM) X(linear, LINEAR) X(rope, ROPE) X(kv_store, KV_STORE)          \
    X(attention, ATTENTION) X(route, ROUTE) X(experts, EXPERTS) X(combine, COMBINE)              \
    X(slice, SLICE) X(causal_conv, CAUSAL_CONV) X(delta, DELTA)
/* clang-format on */

enum { MOST_OPERANDS = 1 + 4 * SLUICE_MAX_PROJECTIONS };

/* Initialises an array of pointers to what an experts op holds for each expert. */
#define EXPERT_STACKS(op) \
    { &(op)->gate, &(op)->up, &(op)->down, &(op)->gate_bias, &(op)->up_bias, &(op)->down_bias }

typedef struct {
    double operations; /* two for each multiply-add */
    double bytes;      /* of weights, cache and state that must be read */
} op_cost;

typedef struct {
    const char *name;
    size_t offset; /* of the sluice_tensor within sluice_op */
    bool written;
} op_operand;

typedef struct {
    const char *name;
    const op_operand *operands; /* every tensor that the op can have, present or not, but for the scratch */
    size_t operand_count;
    /* Formats and shapes agree with one another. Reads no buffer. */
    bool (*check)(const sluice_op *op, sluice_error *err);
    /* For one sequence with `depth` tokens before the batch, and even routing. Reads no buffer. */
    op_cost (*cost)(const sluice_op *op, uint32_t depth);
    /* On host memory, in double precision. */
    bool (*reference)(const sluice_op *op, sluice_error *err);
} op_info;

/* NULL for a kind that does not exist. */
const op_info *op_describe(sluice_op_kind kind);

static inline sluice_tensor *op_tensor(sluice_op *op, const op_operand *operand) {
    return (sluice_tensor *)((char *)op + operand->offset);
}

#endif
