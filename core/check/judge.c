/* Runs a trial, and compares every byte of the memory that the backend could write. */
#include "check/judge.h"

#include <math.h>

enum { SCRATCH_MARGIN = 256, SCRATCH_FILLER = 0xff };

/* The scratch ends as near the guard page as its alignment allows. */
static bool place_scratch(sluice_op *op, uint64_t bytes, guarded *scratch, sluice_error *why) {
    op->scratch = (sluice_tensor){0};
    if (!bytes)
        return true;
    if (!tensor_scratch(bytes, &op->scratch, why))
        return false;
    size_t rounded = tensor_bytes(&op->scratch);
    if (!guarded_reserve(scratch, rounded + SCRATCH_MARGIN, why))
        return FAIL_WITHIN(why, "it asks for too much scratch");
    op->scratch.buffer = scratch->data;
    op->scratch.offset = scratch->size - rounded;
    memset(scratch->data + op->scratch.offset - SCRATCH_MARGIN, SCRATCH_FILLER, rounded + SCRATCH_MARGIN);
    return true;
}

static bool untouched(const uint8_t *bytes, size_t count) {
    while (count && bytes[count - 1] == SCRATCH_FILLER)
        count--;
    return !count;
}

static bool compare_scratch(const sluice_op *op, uint64_t bytes, sluice_error *why) {
    if (!bytes)
        return true;
    const uint8_t *start = sluice_row(&op->scratch, 0, 0);
    return (untouched(start - SCRATCH_MARGIN, SCRATCH_MARGIN) &&
            untouched(start + bytes, tensor_bytes(&op->scratch) - bytes)) ||
           FAIL(why, "it wrote outside the scratch that it asked for");
}

static double element(uint32_t format, const uint8_t *row, size_t index) {
    if (format == SLUICE_I32)
        return ((const int32_t *)row)[index];
    if (format == SLUICE_Q8_0) {
        const format_info *q8_0 = format_find(format);
        const uint8_t *block = row + index / q8_0->block * q8_0->bytes;
        return q8_0_scale(block) * (float)(q8_0_code(block, (int)(index % q8_0->block)) - 128);
    }
    return format == SLUICE_F16 ? f16_to_float(((const uint16_t *)row)[index]) : ((const float *)row)[index];
}

static bool compare_row(const trial_operand *o, size_t row, size_t matrix, sluice_error *why) {
    const sluice_tensor *tensor = o->tensor;
    const uint8_t *got = sluice_row(tensor, row, matrix), *expected = o->expected + (got - o->memory.data);
    const double *tolerances = o->tolerance + (matrix * tensor->shape[1] + row) * tensor->shape[0];
    if (!memcmp(got, expected, tensor_row_bytes(tensor)))
        return true;
    size_t block = tensor->format == SLUICE_I32 ? 1 : format_find(tensor->format)->block;
    size_t size = tensor_row_bytes(tensor) / (tensor->shape[0] / block);
    for (size_t i = 0; i < tensor->shape[0]; i++) {
        double value = element(tensor->format, got, i), wanted = element(tensor->format, expected, i);
        if (fabs(value - wanted) <= tolerances[i] || isinf(tolerances[i]) ||
            !memcmp(got + i / block * size, expected + i / block * size, size))
            continue;
        return FAIL(why, "%s[%zu,%zu,%zu] is %.9g, not %.9g (within %.2g)", o->operand->name, i, row, matrix,
                    value, wanted, tolerances[i]);
    }
    return true;
}

static bool compare_gap(const trial_operand *o, size_t begin, size_t end, sluice_error *why) {
    for (size_t at = begin; at < end; at++)
        if (o->memory.data[at] != o->before[at])
            return FAIL(why, "it wrote outside the rows of %s, %td bytes from the first", o->operand->name,
                        (ptrdiff_t)(at - o->tensor->offset));
    return true;
}

static bool compare_operand(const trial_operand *o, sluice_error *why) {
    size_t compared = 0;
    for (size_t matrix = 0; matrix < o->tensor->shape[2]; matrix++)
        for (size_t row = 0; row < o->tensor->shape[1]; row++) {
            size_t start = (size_t)((uint8_t *)sluice_row(o->tensor, row, matrix) - o->memory.data);
            if (!compare_gap(o, compared, start, why) || !compare_row(o, row, matrix, why))
                return false;
            compared = start + tensor_row_bytes(o->tensor);
        }
    return compare_gap(o, compared, o->memory.size, why);
}

verdict judge(trial *t, const device *d, guarded *scratch, sluice_error *why) {
    uint64_t bytes;
    sluice_fault fault;
    if (!device_supports(d, &t->largest, &bytes, &fault)) {
        error_set(why, "%s", fault.message);
        return VERDICT_DECLINED;
    }
    sluice_op from_the_future = t->largest;
    uint64_t ignored;
    from_the_future.features |= UINT64_C(1) << 63;
    if (device_supports(d, &from_the_future, &ignored, &fault)) {
        error_set(why, "it accepts a feature bit that it cannot know");
        return VERDICT_WRONG;
    }
    const trial_operand *end = t->operands + t->operand_count;
    for (const trial_operand *o = t->operands; o < end; o++)
        if (o->operand->written)
            memcpy(o->memory.data, o->before, o->memory.size);
    bool ok = place_scratch(&t->op, bytes, scratch, why) && device_run(d, &t->op, why) &&
              compare_scratch(&t->op, bytes, why);
    for (const trial_operand *o = t->operands; ok && o < end; o++)
        ok = !o->operand->written || compare_operand(o, why);
    return ok && (!t->verify || t->verify(t, why)) ? VERDICT_RIGHT : VERDICT_WRONG;
}
