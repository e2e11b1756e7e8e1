/* Runs a trial, and compares every byte of the memory that the backend could write. */
#include "check/judge.h"

#include <math.h>

enum { SCRATCH_MARGIN = 256, SCRATCH_FILLER = 0xff, BUFFER_ALIGNMENT = 256, MOST_REPLAYED_TOKENS = 32 };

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

/* A trial as one device sees it. */
typedef struct {
    trial *trial;
    rig *rig;
    sluice_op op;
    mirror operands[MOST_OPERANDS], scratch;
    uint64_t scratch_bytes;
} attempt;

/* It keeps the alignment that it has on the host, and has a margin on the side that is not at a guard page.
 */
static bool place_operand(rig *r, const trial_operand *o, mirror *m, sluice_error *why) {
    uint64_t first = o->tensor->offset, limit = r->memory.largest_buffer;
    *m = (mirror){.host = &o->memory,
                  .begin = first - first % BUFFER_ALIGNMENT,
                  .end = MIN(first + o->bytes + BUFFER_ALIGNMENT, o->memory.size)};
    if (limit && m->end - m->begin > limit)
        *m = (mirror){.host = &o->memory, .begin = first, .end = first + o->bytes};
    return (o->imported && r->memory.reads_imported && mirror_import(r, m)) ||
           mirror_allocate(r, m, o->unit, why);
}

static bool place_all(attempt *a, sluice_error *why) {
    trial *t = a->trial;
    rig *r = a->rig;
    bool ok = place_scratch(&t->op, a->scratch_bytes, &r->scratch, why);
    a->op = t->op;
    for (size_t i = 0; ok && i < t->operand_count; i++)
        ok = t->operands[i].owner || place_operand(r, &t->operands[i], &a->operands[i], why);
    for (const trial_operand *o = t->operands; ok && o < t->operands + t->operand_count; o++)
        mirror_bind(&a->operands[(o->owner ? o->owner : o) - t->operands], op_tensor(&a->op, o->operand));
    if (!ok || !a->scratch_bytes)
        return ok;
    bool tight =
        r->memory.largest_buffer && tensor_bytes(&a->op.scratch) + SCRATCH_MARGIN > r->memory.largest_buffer;
    a->scratch = (mirror){.host = &r->scratch,
                          .begin = a->op.scratch.offset - (tight ? 0 : SCRATCH_MARGIN),
                          .end = r->scratch.size};
    ok = mirror_allocate(r, &a->scratch, 0, why);
    mirror_bind(&a->scratch, &a->op.scratch);
    return ok;
}

static bool upload(attempt *a, sluice_error *why) {
    const trial *t = a->trial;
    for (size_t i = 0; i < t->operand_count; i++) {
        const trial_operand *o = &t->operands[i];
        if (o->operand->written)
            memcpy(o->memory.data, o->before, o->memory.size);
        if (!o->owner && !mirror_upload(a->rig, &a->operands[i], why))
            return false;
    }
    if (!a->scratch_bytes)
        return true;
    memset((uint8_t *)sluice_row(&t->op.scratch, 0, 0) - SCRATCH_MARGIN, SCRATCH_FILLER,
           tensor_bytes(&t->op.scratch) + SCRATCH_MARGIN);
    return mirror_upload(a->rig, &a->scratch, why);
}

static bool compare(attempt *a, sluice_error *why) {
    const trial *t = a->trial;
    bool ok = (!a->scratch_bytes || mirror_download(a->rig, &a->scratch, why)) &&
              compare_scratch(&t->op, a->scratch_bytes, why);
    for (size_t i = 0; ok && i < t->operand_count; i++) {
        const trial_operand *o = &t->operands[i];
        if (o->operand->written)
            ok = mirror_download(a->rig, &a->operands[i], why) && compare_operand(o, why);
        else if (!o->owner)
            ok = mirror_compare(a->rig, &a->operands[i], "it changed this input", why) ||
                 FAIL_WITHIN(why, "%s", o->operand->name);
    }
    return ok && (!t->verify || t->verify(t, why));
}

/* It is recorded before the buffers are filled, as a model's steps are. */
static bool replay_twice(attempt *a, sluice_error *why) {
    rig *r = a->rig;
    bool ok = rig_record(r, &a->op, 1, why);
    for (int turn = 1; ok && turn <= 2; turn++)
        ok = (upload(a, why) && rig_replay(r, why) && compare(a, why)) ||
             FAIL_WITHIN(why, "in replay %d of its recording", turn);
    return ok;
}

verdict judge(trial *t, rig *r, sluice_error *why) {
    const device *d = r->device;
    attempt a = {.trial = t, .rig = r};
    sluice_fault fault;
    for (const trial_operand *o = t->operands; o < t->operands + t->operand_count; o++)
        if (!rig_can_hold(r, o->bytes, o->unit, why))
            return VERDICT_DECLINED;
    if (!device_supports(d, &t->largest, &a.scratch_bytes, &fault)) {
        error_set(why, "%s", fault.message);
        return VERDICT_DECLINED;
    }
    if (!rig_can_hold(r, a.scratch_bytes, a.scratch_bytes, why))
        return VERDICT_DECLINED;
    sluice_op from_the_future = t->largest;
    uint64_t ignored;
    from_the_future.features |= UINT64_C(1) << 63;
    if (device_supports(d, &from_the_future, &ignored, &fault)) {
        error_set(why, "it accepts a feature bit that it cannot know");
        return VERDICT_WRONG;
    }
    bool replays = d->replay && t->replayed && t->tokens <= MOST_REPLAYED_TOKENS;
    bool ok =
        place_all(&a, why) &&
        (replays ? replay_twice(&a, why) : upload(&a, why) && device_run(d, &a.op, why) && compare(&a, why));
    rig_clear(r);
    return ok ? VERDICT_RIGHT : VERDICT_WRONG;
}
