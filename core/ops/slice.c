/* slice: the same run of values from each period of a row. */
#include "ops/operand.h"
#include "ops/reference.h"

static const op_operand operands[] = {READS(slice, x), WRITES(slice, out)};

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_slice_op *op = &any->slice;
    uint32_t width = op->x.shape[0], tokens = op->x.shape[1];
    if (!op->size || (uint64_t)op->first + op->size > op->period || width % op->period)
        return FAIL(err, "a width of %u has no %u values from %u in every %u", width, op->size, op->first,
                    op->period);
    return operand_floats(&op->x, "x", width, tokens, err) &&
           operand_floats(&op->out, "out", (uint64_t)width / op->period * op->size, tokens, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    return (op_cost){(double)any->slice.out.shape[0] * any->slice.out.shape[1], 0};
}

static bool reference(const sluice_op *any, sluice_error *err) {
    (void)err;
    const sluice_slice_op *op = &any->slice;
    for (size_t token = 0; token < op->x.shape[1]; token++)
        for (size_t i = 0; i < op->out.shape[0]; i++)
            tensor_floats(&op->out, token)[i] =
                tensor_floats(&op->x, token)[i / op->size * op->period + op->first + i % op->size];
    return true;
}

DEFINE_OP(slice);
