/* delta: the gated delta rule, and the gated norm of its result. */
#include "ops/operand.h"
#include "ops/reference.h"

#include <math.h>
#include <stdlib.h>

static const op_operand operands[] = {
    READS(delta, qkv),    READS(delta, a),    READS(delta, b),     READS(delta, z),      READS(delta, decay),
    READS(delta, a_bias), READS(delta, norm), READS(delta, spans), WRITES(delta, state), WRITES(delta, out)};

static bool check_heads(const sluice_delta_op *op, sluice_error *err) {
    uint64_t size = op->norm.shape[0], width = op->qkv.shape[0], values = op->z.shape[0];
    if (width <= values || (width - values) % (2 * size) || values % ((width - values) / 2))
        return FAIL(err, "qkv of width %u does not make equal groups for %u value heads of %u",
                    op->qkv.shape[0], op->a.shape[0], op->norm.shape[0]);
    return op->key_order <= SLUICE_KEYS_TILED || FAIL(err, "key order %u is unknown", op->key_order);
}

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_delta_op *op = &any->delta;
    uint64_t size = op->norm.shape[0], heads = op->a.shape[0], tokens = op->qkv.shape[1];
    return operand_floats(&op->qkv, "qkv", op->qkv.shape[0], tokens, err) &&
           operand_floats(&op->norm, "norm", size, 1, err) &&
           operand_floats(&op->a, "a", heads, tokens, err) &&
           operand_floats(&op->b, "b", heads, tokens, err) &&
           operand_floats(&op->z, "z", size * heads, tokens, err) &&
           operand_floats(&op->decay, "decay", heads, 1, err) &&
           operand_floats(&op->a_bias, "a_bias", heads, 1, err) && operand_spans(&op->spans, err) &&
           operand_floats(&op->state, "state", size * size * heads, op->state.shape[1], err) &&
           operand_floats(&op->out, "out", size * heads, tokens, err) && check_heads(op, err) &&
           operand_epsilon(op->epsilon, err);
}

/* Each element of the state meets k twice and q once. */
static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    const sluice_delta_op *op = &any->delta;
    return (op_cost){6.0 * op->state.shape[0] * op->qkv.shape[1], (double)tensor_row_bytes(&op->state)};
}

static double inverse_length(const float *x, size_t size) {
    double squares = 1e-6;
    for (size_t i = 0; i < size; i++)
        squares += (double)x[i] * x[i];
    return 1 / sqrt(squares);
}

/* `columns` is the head's state, transposed. */
static void advance(const sluice_delta_op *op, size_t token, size_t head, double *columns, double *o) {
    size_t size = op->norm.shape[0], keys = (op->qkv.shape[0] - op->z.shape[0]) / 2;
    size_t key_heads = op->a.shape[0] * keys / op->z.shape[0];
    size_t key_head =
        op->key_order == SLUICE_KEYS_TILED ? head % key_heads : head * key_heads / op->a.shape[0];
    const float *q = tensor_floats(&op->qkv, token) + key_head * size, *k = q + keys;
    const float *v = tensor_floats(&op->qkv, token) + 2 * keys + head * size;
    double q_scale = inverse_length(q, size) / sqrt((double)size), k_scale = inverse_length(k, size);
    double a = (double)tensor_floats(&op->a, token)[head] + tensor_floats(&op->a_bias, 0)[head];
    double kept = exp(tensor_floats(&op->decay, 0)[head] * (fmax(a, 0) + log1p(exp(-fabs(a)))));
    double rate = reference_sigmoid(tensor_floats(&op->b, token)[head]);
    for (size_t j = 0; j < size; j++, columns += size) {
        double change = rate * (v[j] - kept * k_scale * reference_dot(k, columns, size));
        for (size_t i = 0; i < size; i++)
            columns[i] = kept * columns[i] + k_scale * change * k[i];
        o[j] = q_scale * reference_dot(q, columns, size);
    }
}

static void finish(const sluice_delta_op *op, size_t token, size_t head, const double *o) {
    size_t size = op->norm.shape[0];
    double squares = 0;
    for (size_t j = 0; j < size; j++)
        squares += o[j] * o[j];
    double factor = 1 / sqrt(squares / (double)size + op->epsilon);
    for (size_t j = 0; j < size; j++) {
        double z = tensor_floats(&op->z, token)[head * size + j];
        tensor_floats(&op->out, token)[head * size + j] =
            (float)(o[j] * factor * tensor_floats(&op->norm, 0)[j] * z * reference_sigmoid(z));
    }
}

static void scan(const sluice_delta_op *op, const sluice_span *span, size_t head, double *columns,
                 double *o) {
    size_t size = op->norm.shape[0];
    float *state = tensor_floats(&op->state, span->sequence) + head * size * size;
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j < size; j++)
            columns[j * size + i] = span->position ? state[i * size + j] : 0;
    for (int32_t token = span->first; token < span->first + span->count; token++) {
        advance(op, token, head, columns, o);
        finish(op, token, head, o);
    }
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j < size; j++)
            state[i * size + j] = (float)columns[j * size + i];
}

static bool reference(const sluice_op *any, sluice_error *err) {
    const sluice_delta_op *op = &any->delta;
    size_t size = op->norm.shape[0];
    if (!operand_span_contents(&op->spans, op->qkv.shape[1], op->state.shape[1], err))
        return false;
    double *room = allocate(size + size * size, sizeof *room, err);
    if (!room)
        return false;
    for (size_t i = 0; i < op->spans.shape[1]; i++)
        for (size_t head = 0; head < op->a.shape[0]; head++)
            scan(op, sluice_row(&op->spans, i, 0), head, room + size, room);
    free(room);
    return true;
}

DEFINE_OP(delta);
