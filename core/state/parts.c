#include "state/parts.h"

typedef struct {
    const graph_value *value;
    uint64_t bytes; /* in one unit */
} part;

#define EACH_PART(p, kind, at)                                   \
    for (const part *(at) = (const part *)(p)->parts[kind].data; \
         (at) && (const char *)(at) < (p)->parts[kind].data + (p)->parts[kind].size; (at)++)

static bool add_part(state_parts *p, state_kind kind, const sluice_tensor *state, sluice_error *err) {
    part added = {state->buffer, state->stride[kind == STATE_RECURRENT ? 0 : 1]};
    p->unit_bytes[kind] += added.bytes;
    return buffer_append(&p->parts[kind], &added, sizeof added, err);
}

static bool add_parts_of(state_parts *p, const sluice_op *op, sluice_error *err) {
    if (op->kind == SLUICE_OP_CAUSAL_CONV)
        return add_part(p, STATE_RECURRENT, &op->causal_conv.state, err);
    if (op->kind == SLUICE_OP_DELTA)
        return add_part(p, STATE_RECURRENT, &op->delta.state, err);
    if (op->kind != SLUICE_OP_ATTENTION)
        return true;
    state_kind kind = op->attention.window ? STATE_WINDOW : STATE_FULL;
    return add_part(p, kind, &op->attention.k_cache, err) && add_part(p, kind, &op->attention.v_cache, err);
}

bool state_parts_init(state_parts *p, const graph *g, executor *e, sluice_error *err) {
    *p = (state_parts){.executor = e};
    for (const graph_node *node = g->nodes; node; node = node->next)
        if (!add_parts_of(p, &node->op, err))
            return false;
    return true;
}

void state_parts_free(state_parts *p) {
    for (size_t kind = 0; kind < STATE_KINDS; kind++)
        buffer_free(&p->parts[kind]);
}

bool state_parts_copy(const state_parts *p, state_kind kind, int32_t to, int32_t from, sluice_error *err) {
    EACH_PART(p, kind, at) {
        if (!executor_copy_state(p->executor, at->value, to * at->bytes, from * at->bytes, at->bytes, err))
            return false;
    }
    return true;
}

bool state_parts_read(const state_parts *p, state_kind kind, uint8_t *to, int32_t unit, sluice_error *err) {
    EACH_PART(p, kind, at) {
        if (!executor_read_state(p->executor, to, at->value, unit * at->bytes, at->bytes, err))
            return false;
        to += at->bytes;
    }
    return true;
}

bool state_parts_write(const state_parts *p, state_kind kind, int32_t unit, const uint8_t *from,
                       sluice_error *err) {
    EACH_PART(p, kind, at) {
        if (!executor_write_state(p->executor, at->value, unit * at->bytes, from, at->bytes, err))
            return false;
        from += at->bytes;
    }
    return true;
}
