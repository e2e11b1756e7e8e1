/* route: each token's best experts and their weights. */
#include "ops/operand.h"
#include "ops/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const op_operand operands[] = {READS(route, logits), WRITES(route, ids), WRITES(route, weights),
                                      READS(route, bias)};

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_route_op *op = &any->route;
    uint32_t experts = op->logits.shape[0], tokens = op->logits.shape[1], used = op->ids.shape[0];
    if (used > experts)
        return FAIL(err, "each token uses %u experts, but there are only %u", used, experts);
    if (op->gating > SLUICE_GATING_RAW_SIGMOID)
        return FAIL(err, "gating %u is unknown", op->gating);
    if (op->gating == SLUICE_GATING_SOFTMAX && sluice_present(&op->bias))
        return FAIL(err, "a bias on the scores needs sigmoid gating");
    return operand_optional(&op->bias, "bias", experts, 1, err) &&
           operand_floats(&op->logits, "logits", experts, tokens, err) &&
           operand_check(&op->ids, "ids", SLUICE_I32, used, tokens, 1, err) &&
           operand_floats(&op->weights, "weights", used, tokens, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    const sluice_route_op *op = &any->route;
    return (op_cost){(double)op->logits.shape[0] * op->logits.shape[1] * op->ids.shape[0], 0};
}

static double rank(float logit) {
    return isnan(logit) ? -INFINITY : logit;
}

double reference_route_score(const sluice_route_op *op, size_t token, size_t expert) {
    double logit = rank(tensor_floats(&op->logits, token)[expert]);
    return sluice_present(&op->bias) ? reference_sigmoid(logit) + tensor_floats(&op->bias, 0)[expert] : logit;
}

static void gate_with_sigmoids(double *logits, size_t count, bool divided) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += logits[i] = reference_sigmoid(logits[i]);
    for (size_t i = 0; divided && i < count; i++)
        logits[i] /= MAX(sum, 0x1p-14);
}

static void route_token(const sluice_route_op *op, size_t token, bool *taken, double *weights) {
    size_t experts = op->logits.shape[0], used = op->ids.shape[0];
    const float *logits = tensor_floats(&op->logits, token);
    memset(taken, 0, experts * sizeof *taken);
    for (size_t place = 0; place < used; place++) {
        size_t best = experts;
        for (size_t expert = 0; expert < experts; expert++)
            if (!taken[expert] && (best == experts || reference_route_score(op, token, expert) >
                                                          reference_route_score(op, token, best)))
                best = expert;
        taken[best] = true;
        tensor_integers(&op->ids, token)[place] = (int32_t)best;
        weights[place] = rank(logits[best]);
    }
    if (op->gating == SLUICE_GATING_SOFTMAX)
        reference_softmax(weights, used);
    else
        gate_with_sigmoids(weights, used, op->gating == SLUICE_GATING_SIGMOID);
    for (size_t place = 0; place < used; place++)
        tensor_floats(&op->weights, token)[place] = (float)weights[place];
}

static bool reference(const sluice_op *any, sluice_error *err) {
    const sluice_route_op *op = &any->route;
    bool *taken = allocate(op->logits.shape[0], sizeof *taken, err);
    double *weights = allocate(op->ids.shape[0], sizeof *weights, err);
    bool ok = taken && weights;
    for (size_t token = 0; ok && token < op->logits.shape[1]; token++)
        route_token(op, token, taken, weights);
    free(taken);
    free(weights);
    return ok;
}

DEFINE_OP(route);
