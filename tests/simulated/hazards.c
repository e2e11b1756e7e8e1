/* Finds races from the orders and waits that the host gave, so that it does not matter how the threads happen
 * to run. Steps are checked as they run, since what an experts op reads depends on its slot table. */
#include "simulated.h"

#include <string.h>
#include <xxhash.h>

typedef struct {
    uint64_t step, begin, end;
    const char *what;
    bool written;
} touch;

/* Staging memory that a queued copy reads, as it was when the copy was given. */
typedef struct {
    uint64_t step, bytes, hash;
    const uint8_t *address;
} staged_bytes;

static void note_use(block *b, sluice_queue queue, const work *step, bool written) {
    b->last_use[queue] = step->at.step;
    if (written)
        b->last_write[queue] = step->at.step;
}

static bool is_being_written(const simulated *sim, const block *b) {
    return b->last_write[0] > sim->queues[0].waited || b->last_write[1] > sim->queues[1].waited;
}

void hazards_note_given(simulated *sim, sluice_queue queue, work *step) {
    if (step->kind == WORK_OP) {
        operand operands[MOST_OPERANDS + 1];
        for (size_t i = ops_operands(&step->op, operands); i--;)
            note_use(operands[i].tensor->buffer, queue, step, operands[i].written);
        return;
    }
    const extent *from = &step->from;
    note_use(step->to.block, queue, step, true);
    note_use(from->block, queue, step, false);
    if (from->block->kind == BLOCK_STAGING && !is_being_written(sim, from->block)) {
        const uint8_t *address = from->block->data + from->offset;
        staged_bytes staged = {step->at.step, from->bytes, XXH3_64bits(address, from->bytes), address};
        append(sim, &sim->queues[queue].staged, &staged, sizeof staged);
    }
}

static void drop_first(buffer *list, size_t bytes) {
    if (bytes)
        memmove(list->data, list->data + bytes, list->size -= bytes);
}

void hazards_check_staging(simulated *sim, sluice_queue queue) {
    queue_state *q = &sim->queues[queue];
    const staged_bytes *staged = (const staged_bytes *)q->staged.data;
    size_t count = 0;
    for (; count < ITEM_COUNT(q->staged, staged_bytes) && staged[count].step <= q->waited; count++)
        if (!has_failed(sim) && XXH3_64bits(staged[count].address, staged[count].bytes) != staged[count].hash)
            violate(sim, NULL, "staging was overwritten before its copy had been waited for");
    drop_first(&q->staged, count * sizeof *staged);
}

/* Once most of them come before all that the other queue may still run. */
static void drop_old_touches(const simulated *sim, sluice_queue queue, buffer *touches) {
    const queue_state *other = &sim->queues[OTHER_QUEUE(queue)];
    size_t half = ITEM_COUNT(*touches, touch) / 2;
    if (half &&
        ((const touch *)touches->data)[half].step <= (other->first ? other->first->at : other->given).after)
        drop_first(touches, half * sizeof(touch));
}

static bool check_extent(simulated *sim, sluice_queue queue, const work *step, extent e, bool written,
                         const char *what) {
    touch mine = {step->at.step, e.offset, e.offset + e.bytes, what, written};
    const buffer *list = &e.block->touches[OTHER_QUEUE(queue)];
    for (size_t i = ITEM_COUNT(*list, touch); i--;) {
        const touch *theirs = (const touch *)list->data + i;
        if (theirs->step <= step->at.after)
            break;
        if ((written || theirs->written) && mine.begin < theirs->end && theirs->begin < mine.end)
            return violate(sim, NULL, "the queues race for the same bytes, as %s and as %s", theirs->what,
                           what);
    }
    drop_old_touches(sim, queue, &e.block->touches[queue]);
    return append(sim, &e.block->touches[queue], &mine, sizeof mine);
}

static bool check_tensor(simulated *sim, const work *step, const operand *o, const sluice_tensor *part) {
    extent e = {part->buffer, part->offset, tensor_bytes(part)};
    return check_extent(sim, SLUICE_QUEUE_COMPUTE, step, e, o->written, o->name);
}

/* The dimension along which a tensor of this op has one entry for each matrix, or 0. */
static int stacked_dimension(const sluice_op *any, const sluice_tensor *t) {
    const sluice_experts_op *op = &any->experts;
    if (any->kind != SLUICE_OP_EXPERTS || !sluice_present(&op->slots))
        return 0;
    if (t == &op->gate || t == &op->up || t == &op->down)
        return 2;
    return t == &op->gate_bias || t == &op->up_bias || t == &op->down_bias;
}

static bool check_named_matrices(simulated *sim, const work *step, const operand *o, int dimension) {
    const sluice_tensor *table = &step->op.experts.slots;
    const int32_t *slots = (const int32_t *)(((block *)table->buffer)->data + table->offset);
    bool ok = true;
    for (uint32_t expert = 0; ok && expert < table->shape[0]; expert++) {
        if (slots[expert] < 0)
            continue;
        if ((uint32_t)slots[expert] >= o->tensor->shape[dimension])
            return violate(sim, NULL, "a slot table names matrix %d, beyond %s", slots[expert], o->name);
        sluice_tensor one = *o->tensor;
        one.offset += (uint64_t)slots[expert] * one.stride[dimension - 1];
        one.shape[dimension] = 1;
        ok = check_tensor(sim, step, o, &one);
    }
    return ok;
}

bool hazards_check(simulated *sim, sluice_queue queue, work *step) {
    if (step->kind == WORK_COPY)
        return check_extent(sim, queue, step, step->from, false, "a copy's source") &&
               check_extent(sim, queue, step, step->to, true, "a copy's target");
    operand operands[MOST_OPERANDS + 1];
    size_t count = ops_operands(&step->op, operands);
    bool ok = true;
    for (const operand *o = operands; ok && o < operands + count; o++) {
        int dimension = stacked_dimension(&step->op, o->tensor);
        ok =
            dimension ? check_named_matrices(sim, step, o, dimension) : check_tensor(sim, step, o, o->tensor);
    }
    return ok;
}
