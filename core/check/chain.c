/* After a replay the reference ops run in turn on the host. Each output is compared with the device's and
 * then replaced by it, so that errors do not add up and the experts are those that the device chose. */
#include "check/chain.h"

#include <math.h>

enum { TURNS = 2, WIDEST_ROW = 256 };

sluice_tensor chain_add_value(chain *c, sluice_tensor shape, float rms) {
    sluice_error ignored;
    chain_value *v = &c->values[c->value_count++];
    c->out_of_memory |= !guarded_reserve(&v->memory, tensor_bytes(&shape), &ignored);
    shape.buffer = v->memory.data;
    v->tensor = shape;
    v->rms = rms;
    v->mirror = (mirror){.host = &v->memory, .end = tensor_bytes(&shape)};
    return shape;
}

sluice_op *chain_add_op(chain *c, sluice_op_kind kind, double share) {
    c->shares[c->op_count] = share;
    c->ops[c->op_count] = (sluice_op){.size = sizeof(sluice_op), .kind = kind};
    return &c->ops[c->op_count++];
}

void chain_free(chain *c) {
    for (size_t i = 0; i < c->value_count; i++)
        guarded_free(&c->values[i].memory);
}

static chain_value *value_of(chain *c, const sluice_tensor *tensor) {
    chain_value *v = c->values;
    while (v->tensor.buffer != tensor->buffer)
        v++;
    return v;
}

/* `ops` get the shape of their scratch. */
static bool ask(const chain *c, const rig *r, sluice_op *ops, sluice_error *why_not) {
    for (const chain_value *v = c->values; v < c->values + c->value_count; v++)
        if (!rig_can_hold(r, v->mirror.end, tensor_unit(&v->tensor), why_not))
            return false;
    for (size_t i = 0; i < c->op_count; i++) {
        uint64_t bytes;
        sluice_fault fault;
        ops[i] = c->ops[i];
        for (size_t k = 0; k < op_describe(ops[i].kind)->operand_count; k++)
            op_tensor(&ops[i], &op_describe(ops[i].kind)->operands[k])->buffer = NULL;
        if (!device_supports(r->device, &ops[i], &bytes, &fault))
            return FAIL(why_not, "%s", fault.message);
        if (bytes &&
            !(rig_can_hold(r, bytes, bytes, why_not) && tensor_scratch(bytes, &ops[i].scratch, why_not)))
            return false;
    }
    return true;
}

/* All ops have the same scratch. */
static bool place_all(chain *c, rig *r, sluice_op *ops, sluice_error *err) {
    uint64_t scratch_bytes = 0;
    for (size_t i = 0; i < c->op_count; i++)
        scratch_bytes = MAX(scratch_bytes, tensor_bytes(&ops[i].scratch));
    void *scratch = link_allocate(r->link, scratch_bytes, 0, "scratch", err);
    bool ok = scratch;
    for (chain_value *v = c->values; ok && v < c->values + c->value_count; v++)
        ok = mirror_allocate(r, &v->mirror, tensor_unit(&v->tensor), err);
    for (size_t i = 0; ok && i < c->op_count; i++) {
        const op_info *info = op_describe(ops[i].kind);
        ops[i].scratch.buffer = sluice_present(&ops[i].scratch) ? scratch : NULL;
        for (const op_operand *o = info->operands; o < info->operands + info->operand_count; o++)
            if (sluice_present(op_tensor(&ops[i], o)))
                mirror_bind(&value_of(c, op_tensor(&c->ops[i], o))->mirror, op_tensor(&ops[i], o));
    }
    return ok;
}

static bool fill(chain *c, rig *r, int turn, sluice_error *err) {
    if (c->index)
        c->index(c, turn);
    for (chain_value *v = c->values; v < c->values + c->value_count; v++) {
        if (v->rms > 0)
            fill_random(&v->tensor, v->rms, &c->random);
        if (!mirror_upload(r, &v->mirror, err))
            return false;
    }
    return true;
}

static bool written_later(chain *c, size_t after, const sluice_tensor *tensor) {
    for (sluice_op *op = c->ops + after + 1; op < c->ops + c->op_count; op++) {
        const op_info *info = op_describe(op->kind);
        for (const op_operand *o = info->operands; o < info->operands + info->operand_count; o++)
            if (o->written && op_tensor(op, o)->buffer == tensor->buffer)
                return true;
    }
    return false;
}

static bool row_is_near(const sluice_tensor *tensor, const void *got, const void *expected, double share) {
    float values[WIDEST_ROW], wanted[WIDEST_ROW], largest = 0;
    if (!memcmp(got, expected, tensor_row_bytes(tensor)))
        return true;
    if (!format_decode_row(tensor->format, got, values, tensor->shape[0]) ||
        !format_decode_row(tensor->format, expected, wanted, tensor->shape[0]))
        return false; /* ids */
    for (size_t i = 0; i < tensor->shape[0]; i++)
        largest = MAX(largest, fabsf(wanted[i]));
    bool near = true;
    for (size_t i = 0; i < tensor->shape[0]; i++)
        near &= fabsf(values[i] - wanted[i]) <= share * largest;
    return near;
}

static bool compare_output(chain *c, rig *r, size_t index, const op_operand *operand, sluice_error *why) {
    const sluice_tensor *tensor = op_tensor(&c->ops[index], operand);
    if (!operand->written || !sluice_present(tensor) || written_later(c, index, tensor))
        return true;
    uint8_t *got = mirror_fetch(r, &value_of(c, tensor)->mirror, why), *expected = tensor->buffer;
    if (!got)
        return false;
    for (size_t row = 0; row < (size_t)tensor->shape[1] * tensor->shape[2]; row++)
        if (!row_is_near(tensor, got + row * tensor->stride[0], expected + row * tensor->stride[0],
                         c->shares[index]))
            return FAIL(why, "row %zu of %s is wrong after op %zu, %s", row, operand->name, index + 1,
                        op_describe(c->ops[index].kind)->name);
    memcpy(expected, got, tensor_bytes(tensor));
    return true;
}

static bool compare(chain *c, rig *r, sluice_error *why) {
    bool ok = true;
    for (size_t i = 0; ok && i < c->op_count; i++) {
        const op_info *info = op_describe(c->ops[i].kind);
        ok = info->check(&c->ops[i], why) && info->reference(&c->ops[i], why);
        for (size_t k = 0; ok && k < info->operand_count; k++)
            ok = compare_output(c, r, i, &info->operands[k], why);
    }
    for (size_t i = 0; ok && i < c->value_count; i++)
        ok = mirror_compare(r, &c->values[i].mirror, "it changed what no op writes", why);
    return ok;
}

verdict chain_judge(chain *c, rig *r, sluice_error *why) {
    sluice_op ops[CHAIN_MOST_OPS] = {0};
    if (!ask(c, r, ops, why))
        return VERDICT_DECLINED;
    bool ok = (!c->out_of_memory || FAIL_MEMORY(why)) && place_all(c, r, ops, why) &&
              rig_record(r, ops, c->op_count, why);
    for (int turn = 0; ok && turn < TURNS; turn++)
        ok = (fill(c, r, turn, why) && rig_replay(r, why) && compare(c, r, why)) ||
             FAIL_WITHIN(why, "in replay %d", turn + 1);
    rig_clear(r);
    return ok ? VERDICT_RIGHT : VERDICT_WRONG;
}
