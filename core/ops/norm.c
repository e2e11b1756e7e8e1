/* norm: root-mean-square normalisation. */
#include "ops/operand.h"
#include "ops/reference.h"

static const op_operand operands[] = {READS(norm, x), READS(norm, weight), WRITES(norm, out)};

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_norm_op *op = &any->norm;
    uint32_t width = op->x.shape[0], tokens = op->x.shape[1];
    return operand_floats(&op->x, "x", width, tokens, err) &&
           operand_floats(&op->weight, "weight", width, 1, err) &&
           operand_floats(&op->out, "out", width, tokens, err) && operand_epsilon(op->epsilon, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    const sluice_norm_op *op = &any->norm;
    return (op_cost){4.0 * op->x.shape[0] * op->x.shape[1], (double)tensor_bytes(&op->weight)};
}

static bool reference(const sluice_op *any, sluice_error *err) {
    (void)err;
    const sluice_norm_op *op = &any->norm;
    const float *weight = tensor_floats(&op->weight, 0);
    for (size_t token = 0; token < op->x.shape[1]; token++) {
        const float *x = tensor_floats(&op->x, token);
        double factor = reference_inverse_rms(x, op->x.shape[0], op->epsilon);
        for (size_t i = 0; i < op->x.shape[0]; i++)
            tensor_floats(&op->out, token)[i] = (float)(x[i] * factor * weight[i]);
    }
    return true;
}

DEFINE_OP(norm);
