/* linear: matrices times one input. */
#include "ops/operand.h"
#include "ops/reference.h"

#include <stdlib.h>

#define PROJECTION(i)                                                         \
    READS(linear, projections[i].weight), READS(linear, projections[i].bias), \
        READS(linear, projections[i].residual), WRITES(linear, projections[i].out)

static const op_operand operands[] = {READS(linear, x), PROJECTION(0), PROJECTION(1), PROJECTION(2),
                                      PROJECTION(3)};
_Static_assert(COUNT_OF(operands) == MOST_OPERANDS, "every projection is listed");

static bool check_projection(const sluice_projection *p, const sluice_tensor *x, sluice_error *err) {
    uint32_t rows = p->weight.shape[1], tokens = x->shape[1];
    return operand_check(&p->weight, "weight", ANY_WEIGHTS, x->shape[0], rows, 1, err) &&
           operand_optional(&p->bias, "bias", rows, 1, err) &&
           operand_optional(&p->residual, "residual", rows, tokens, err) &&
           operand_floats(&p->out, "out", rows, tokens, err);
}

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_linear_op *op = &any->linear;
    if (!op->count || op->count > SLUICE_MAX_PROJECTIONS)
        return FAIL(err, "there are %u projections, not 1 to %d", op->count, SLUICE_MAX_PROJECTIONS);
    bool ok = operand_floats(&op->x, "x", op->x.shape[0], op->x.shape[1], err);
    for (uint32_t i = 0; ok && i < op->count; i++)
        ok = check_projection(&op->projections[i], &op->x, err);
    return ok;
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    const sluice_linear_op *op = &any->linear;
    op_cost total = {0};
    for (const sluice_projection *p = op->projections; p < op->projections + op->count; p++) {
        total.operations += 2.0 * p->weight.shape[0] * p->weight.shape[1] * op->x.shape[1];
        total.bytes += (double)tensor_bytes(&p->weight) + (double)tensor_bytes(&p->bias);
    }
    return total;
}

static bool project(const sluice_projection *p, const double *x, sluice_error *err) {
    size_t rows = p->out.shape[0], tokens = p->out.shape[1];
    double *products = reference_multiply(&p->weight, 0, x, tokens, err);
    if (!products)
        return false;
    for (size_t token = 0; token < tokens; token++)
        for (size_t row = 0; row < rows; row++) {
            double added = tensor_addend(&p->bias, 0, row) + tensor_addend(&p->residual, token, row);
            tensor_floats(&p->out, token)[row] = (float)(products[token * rows + row] + added);
        }
    free(products);
    return true;
}

static bool reference(const sluice_op *any, sluice_error *err) {
    const sluice_linear_op *op = &any->linear;
    double *x = reference_gather(&op->x, NULL, op->x.shape[1], err);
    bool ok = x;
    for (uint32_t i = 0; ok && i < op->count; i++)
        ok = project(&op->projections[i], x, err);
    free(x);
    return ok;
}

DEFINE_OP(linear);
