/* causal_conv: a short filter along each channel, then SiLU. */
#include "ops/operand.h"
#include "ops/reference.h"

enum { MOST_TAPS = 8 };

static const op_operand operands[] = {READS(causal_conv, x), READS(causal_conv, weight),
                                      READS(causal_conv, spans), WRITES(causal_conv, state),
                                      WRITES(causal_conv, out)};

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_causal_conv_op *op = &any->causal_conv;
    uint64_t channels = op->x.shape[0], tokens = op->x.shape[1];
    uint32_t taps = op->weight.shape[0];
    if (taps < 2 || taps > MOST_TAPS)
        return FAIL(err, "the filters have %u taps, not 2 to %d", taps, MOST_TAPS);
    return operand_floats(&op->x, "x", channels, tokens, err) &&
           operand_floats(&op->weight, "weight", taps, channels, err) && operand_spans(&op->spans, err) &&
           operand_floats(&op->state, "state", channels * (taps - 1), op->state.shape[1], err) &&
           operand_floats(&op->out, "out", channels, tokens, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    const sluice_causal_conv_op *op = &any->causal_conv;
    return (op_cost){2.0 * op->weight.shape[0] * op->x.shape[0] * op->x.shape[1],
                     (double)tensor_bytes(&op->weight) + (double)tensor_row_bytes(&op->state)};
}

static void filter(const sluice_causal_conv_op *op, const sluice_span *span, size_t channel) {
    size_t channels = op->x.shape[0], earlier = op->weight.shape[0] - 1;
    float *state = tensor_floats(&op->state, span->sequence) + channel;
    double recent[MOST_TAPS] = {0};
    for (size_t j = 0; span->position && j < earlier; j++)
        recent[j] = state[j * channels];
    for (int32_t token = span->first; token < span->first + span->count; token++) {
        recent[earlier] = tensor_floats(&op->x, token)[channel];
        double sum = reference_dot(tensor_floats(&op->weight, channel), recent, earlier + 1);
        tensor_floats(&op->out, token)[channel] = (float)(sum * reference_sigmoid(sum));
        for (size_t j = 0; j < earlier; j++)
            recent[j] = recent[j + 1];
    }
    for (size_t j = 0; j < earlier; j++)
        state[j * channels] = (float)recent[j];
}

static bool reference(const sluice_op *any, sluice_error *err) {
    const sluice_causal_conv_op *op = &any->causal_conv;
    if (!operand_span_contents(&op->spans, op->x.shape[1], op->state.shape[1], err))
        return false;
    for (size_t i = 0; i < op->spans.shape[1]; i++)
        for (size_t channel = 0; channel < op->x.shape[0]; channel++)
            filter(op, sluice_row(&op->spans, i, 0), channel);
    return true;
}

DEFINE_OP(causal_conv);
