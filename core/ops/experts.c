/* experts: gated feed-forward blocks, chosen per token or dense. */
#include "ops/operand.h"
#include "ops/reference.h"

#include <math.h>
#include <stdlib.h>

static const op_operand operands[] = {
    READS(experts, x),    READS(experts, ids),       READS(experts, weights), READS(experts, slots),
    READS(experts, gate), READS(experts, up),        READS(experts, down),    READS(experts, residual),
    WRITES(experts, out), READS(experts, gate_bias), READS(experts, up_bias), READS(experts, down_bias)};

static uint32_t expert_count(const sluice_experts_op *op) {
    return sluice_present(&op->slots) ? op->slots.shape[0] : op->gate.shape[2];
}

static bool check_routing(const sluice_experts_op *op, sluice_error *err) {
    uint32_t used = op->ids.shape[0], tokens = op->x.shape[1], experts = expert_count(op);
    if (!sluice_present(&op->ids))
        return (experts == 1 && !sluice_present(&op->weights) && !sluice_present(&op->slots)) ||
               FAIL(err, "without ids there can be only one expert, and no weights or slots");
    if (used > experts)
        return FAIL(err, "each token uses %u experts, but there are only %u", used, experts);
    if ((uint64_t)used * tokens > INT32_MAX)
        return FAIL(err, "%u tokens of %u experts each are too many for one pass", tokens, used);
    return operand_check(&op->ids, "ids", SLUICE_I32, used, tokens, 1, err) &&
           operand_floats(&op->weights, "weights", used, tokens, err) &&
           (!sluice_present(&op->slots) ||
            operand_check(&op->slots, "slots", SLUICE_I32, experts, 1, 1, err));
}

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_experts_op *op = &any->experts;
    uint32_t width = op->x.shape[0], tokens = op->x.shape[1];
    uint32_t hidden = op->gate.shape[1], matrices = op->gate.shape[2];
    if (op->activation > SLUICE_CLAMPED_SWIGLU)
        return FAIL(err, "activation %u is unknown", op->activation);
    return operand_floats(&op->x, "x", width, tokens, err) &&
           operand_check(&op->gate, "gate", ANY_WEIGHTS, width, hidden, matrices, err) &&
           operand_check(&op->up, "up", ANY_WEIGHTS, width, hidden, matrices, err) &&
           operand_check(&op->down, "down", ANY_WEIGHTS, hidden, width, matrices, err) &&
           operand_optional(&op->gate_bias, "gate_bias", hidden, matrices, err) &&
           operand_optional(&op->up_bias, "up_bias", hidden, matrices, err) &&
           operand_optional(&op->down_bias, "down_bias", width, matrices, err) &&
           operand_optional(&op->residual, "residual", width, tokens, err) &&
           operand_floats(&op->out, "out", width, tokens, err) && check_routing(op, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    const sluice_experts_op *op = &any->experts;
    double tokens = op->x.shape[1];
    double chance =
        (double)MAX(op->ids.shape[0], 1) / expert_count(op); /* that a token picks a given expert */
    double weights = 3.0 * op->gate.shape[0] * op->gate.shape[1] * op->gate.shape[2];
    const sluice_tensor *read[] = EXPERT_STACKS(op);
    double bytes = 0;
    for (size_t i = 0; i < COUNT_OF(read); i++)
        bytes += (double)tensor_bytes(read[i]);
    return (op_cost){2 * weights * chance * tokens, bytes * (1 - pow(1 - chance, tokens))};
}

static bool find_share(const sluice_experts_op *op, int32_t expert, expert_share *share, sluice_error *err) {
    bool routed = sluice_present(&op->ids);
    share->count = 0;
    for (uint32_t token = 0; token < op->x.shape[1]; token++) {
        bool chosen = !routed;
        double weight = routed ? 0 : 1;
        for (size_t place = 0; place < op->ids.shape[0]; place++) {
            int32_t id = tensor_integers(&op->ids, token)[place];
            if (!operand_index(id, expert_count(op), "expert", err))
                return false;
            chosen |= id == expert;
            weight += id == expert ? tensor_floats(&op->weights, token)[place] : 0;
        }
        if (chosen) {
            share->tokens[share->count] = token;
            share->weights[share->count++] = weight;
        }
    }
    return true;
}

double *reference_sum_experts(const sluice_experts_op *op, expert_visitor *visit, sluice_error *err) {
    size_t tokens = op->x.shape[1];
    double *sums = allocate(tokens * op->x.shape[0], sizeof *sums, err);
    expert_share share = {.tokens = allocate(tokens, sizeof *share.tokens, err),
                          .weights = allocate(tokens, sizeof *share.weights, err)};
    bool ok = sums && share.tokens && share.weights;
    for (int32_t expert = 0; ok && expert < (int32_t)expert_count(op); expert++) {
        int32_t matrix = sluice_present(&op->slots) ? tensor_integers(&op->slots, 0)[expert] : expert;
        if (matrix < 0)
            continue;
        share.matrix = (size_t)matrix;
        ok = operand_index(matrix, op->gate.shape[2], "matrix", err) && find_share(op, expert, &share, err) &&
             (!share.count || visit(op, &share, sums, err));
    }
    free(share.tokens);
    free(share.weights);
    if (ok)
        return sums;
    free(sums);
    return NULL;
}

void reference_limit(sluice_activation activation, double *g, double *u) {
    if (activation == SLUICE_CLAMPED_SWIGLU) {
        *g = MIN(7, *g);
        *u = MAX(-7, MIN(7, *u)) + 1;
    }
}

double reference_gate(sluice_activation activation, double g) {
    if (activation == SLUICE_GEGLU)
        return g * reference_sigmoid(2 * sqrt(2 / M_PI) * (g + 0.044715 * g * g * g));
    return g * reference_sigmoid(activation == SLUICE_CLAMPED_SWIGLU ? 1.702 * g : g);
}

static bool add_expert(const sluice_experts_op *op, const expert_share *share, double *sums,
                       sluice_error *err) {
    size_t width = op->x.shape[0], count = share->count;
    double *x = reference_gather(&op->x, share->tokens, count, err);
    double *gate = x ? reference_project(&op->gate, &op->gate_bias, share->matrix, x, count, err) : NULL;
    double *hidden = gate ? reference_project(&op->up, &op->up_bias, share->matrix, x, count, err) : NULL;
    for (size_t i = 0; hidden && i < count * op->gate.shape[1]; i++) {
        reference_limit(op->activation, &gate[i], &hidden[i]);
        hidden[i] *= reference_gate(op->activation, gate[i]);
    }
    double *out =
        hidden ? reference_project(&op->down, &op->down_bias, share->matrix, hidden, count, err) : NULL;
    bool ok = out;
    for (size_t row = 0; ok && row < count; row++)
        for (size_t i = 0; i < width; i++)
            sums[share->tokens[row] * width + i] += share->weights[row] * out[row * width + i];
    free(x);
    free(gate);
    free(hidden);
    free(out);
    return ok;
}

static bool reference(const sluice_op *any, sluice_error *err) {
    const sluice_experts_op *op = &any->experts;
    size_t width = op->x.shape[0];
    double *sums = reference_sum_experts(op, add_expert, err);
    if (!sums)
        return false;
    for (size_t token = 0; token < op->x.shape[1]; token++)
        for (size_t i = 0; i < width; i++)
            tensor_floats(&op->out, token)[i] =
                (float)(sums[token * width + i] + tensor_addend(&op->residual, token, i));
    free(sums);
    return true;
}

DEFINE_OP(experts);
