/* rope: rotary position embedding, after an optional norm of each head. */
#include "ops/operand.h"
#include "ops/reference.h"

static const op_operand operands[] = {WRITES(rope, x), READS(rope, norm), READS(rope, turns)};

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_rope_op *op = &any->rope;
    uint32_t width = op->x.shape[0], tokens = op->x.shape[1], rotated = op->turns.shape[0];
    if (!op->head_size || width % op->head_size)
        return FAIL(err, "a width of %u is not a whole number of heads of %u", width, op->head_size);
    if (rotated % 2 || rotated > op->head_size)
        return FAIL(err, "%u dimensions are rotated, which must be even and at most the head size, %u",
                    rotated, op->head_size);
    if (op->pairs != SLUICE_ROPE_ADJACENT && op->pairs != SLUICE_ROPE_HALVES)
        return FAIL(err, "pairing %u is unknown", op->pairs);
    return operand_floats(&op->x, "x", width, tokens, err) &&
           operand_optional(&op->norm, "norm", op->head_size, 1, err) &&
           operand_floats(&op->turns, "turns", rotated, tokens, err) && operand_epsilon(op->epsilon, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    const sluice_rope_op *op = &any->rope;
    double per_element = 3.0 * op->turns.shape[0] / op->head_size + (sluice_present(&op->norm) ? 4 : 0);
    return (op_cost){per_element * op->x.shape[0] * op->x.shape[1], (double)tensor_bytes(&op->norm)};
}

static double normed(const sluice_rope_op *op, const float *head, size_t i, double factor) {
    return sluice_present(&op->norm) ? head[i] * factor * tensor_floats(&op->norm, 0)[i] : head[i];
}

static void rotate_head(const sluice_rope_op *op, float *head, const float *turns) {
    size_t pairs = op->turns.shape[0] / 2;
    double factor = reference_inverse_rms(head, op->head_size, op->epsilon);
    for (size_t pair = 0; pair < pairs; pair++) {
        size_t first = op->pairs == SLUICE_ROPE_ADJACENT ? 2 * pair : pair;
        size_t second = first + (op->pairs == SLUICE_ROPE_ADJACENT ? 1 : pairs);
        double a = normed(op, head, first, factor), b = normed(op, head, second, factor);
        double cosine = turns[pair], sine = turns[pairs + pair];
        head[first] = (float)(a * cosine - b * sine);
        head[second] = (float)(a * sine + b * cosine);
    }
    for (size_t i = 2 * pairs; i < op->head_size; i++)
        head[i] = (float)normed(op, head, i, factor);
}

static bool reference(const sluice_op *any, sluice_error *err) {
    (void)err;
    const sluice_rope_op *op = &any->rope;
    for (size_t token = 0; token < op->x.shape[1]; token++)
        for (size_t at = 0; at < op->x.shape[0]; at += op->head_size)
            rotate_head(op, tensor_floats(&op->x, token) + at, tensor_floats(&op->turns, token));
    return true;
}

DEFINE_OP(rope);
