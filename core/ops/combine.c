/* combine: a scaled and gated sum. */
#include "ops/operand.h"
#include "ops/reference.h"

#include <math.h>

static const op_operand operands[] = {READS(combine, x), READS(combine, gate), READS(combine, residual),
                                      WRITES(combine, out)};

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_combine_op *op = &any->combine;
    uint32_t width = op->x.shape[0], tokens = op->x.shape[1];
    if (!isfinite(op->scale))
        return FAIL(err, "the scale is %g, but must be finite", op->scale);
    return operand_floats(&op->x, "x", width, tokens, err) &&
           operand_optional(&op->gate, "gate", op->gate.shape[0] == 1 ? 1 : width, tokens, err) &&
           operand_optional(&op->residual, "residual", width, tokens, err) &&
           operand_floats(&op->out, "out", width, tokens, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    return (op_cost){3.0 * any->combine.x.shape[0] * any->combine.x.shape[1], 0};
}

static bool reference(const sluice_op *any, sluice_error *err) {
    (void)err;
    const sluice_combine_op *op = &any->combine;
    for (size_t token = 0; token < op->x.shape[1]; token++)
        for (size_t i = 0; i < op->x.shape[0]; i++) {
            double term = (double)op->scale * tensor_floats(&op->x, token)[i];
            if (sluice_present(&op->gate))
                term *= reference_sigmoid(tensor_floats(&op->gate, token)[i % op->gate.shape[0]]);
            tensor_floats(&op->out, token)[i] = (float)(term + tensor_addend(&op->residual, token, i));
        }
    return true;
}

DEFINE_OP(combine);
