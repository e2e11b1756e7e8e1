#include "executor/pieces.h"

static const sluice_tensor *state_of(const sluice_op *op) {
    return op->kind == SLUICE_OP_DELTA         ? &op->delta.state
           : op->kind == SLUICE_OP_CAUSAL_CONV ? &op->causal_conv.state
                                               : NULL;
}

static const sluice_tensor *spans_of(const sluice_op *op) {
    return op->kind == SLUICE_OP_ATTENTION     ? &op->attention.spans
           : op->kind == SLUICE_OP_DELTA       ? &op->delta.spans
           : op->kind == SLUICE_OP_CAUSAL_CONV ? &op->causal_conv.spans
                                               : NULL;
}

/* The other ops take too little time to be worth cutting. */
static bool is_lengthy(const sluice_op *op) {
    const sluice_tensor *x = op->kind == SLUICE_OP_LINEAR    ? &op->linear.x
                             : op->kind == SLUICE_OP_EXPERTS ? &op->experts.x
                                                             : NULL;
    return spans_of(op) || (x && ((const graph_value *)x->buffer)->rows == PER_TOKEN);
}

bool goes_in_pieces(const pass *p) {
    const graph_node *node = p->next;
    return !node->from && !node->split &&
           (p->tokens_done || (p->stop_count && state_of(&node->op)) ||
            (p->piece_tokens && is_lengthy(&node->op)));
}

/* Narrows a bound op to `count` tokens from `first` on. */
static void narrow(const graph_node *node, sluice_op *op, int32_t first, int32_t count) {
    const op_info *info = op_describe(op->kind);
    for (const op_operand *o = info->operands; o < info->operands + info->operand_count; o++) {
        const graph_value *value = op_tensor((sluice_op *)&node->op, o)->buffer;
        sluice_tensor *tensor = op_tensor(op, o);
        if (sluice_present(tensor) && value->rows == PER_TOKEN) {
            tensor->offset += first * tensor->stride[0];
            tensor->shape[1] = (uint32_t)count;
        }
    }
}

static const pass_stop *next_stop(const pass *p) {
    for (size_t i = 0; state_of(&p->next->op) && i < p->stop_count; i++)
        if (p->stops[i].tokens > p->tokens_done)
            return &p->stops[i];
    return NULL;
}

static bool write_span(const graph_node *node, const sluice_op *op, sluice_span span, sluice_error *err) {
    return !spans_of(op) || link_write(node->site->link, SLUICE_QUEUE_COMPUTE, place_of(spans_of(op)), &span,
                                       sizeof span, err);
}

/* The span is rewritten for each piece, and put back for the ops that follow. */
bool run_piece(pass *p, sluice_error *err) {
    const graph_node *node = p->next;
    const pass_stop *stop = next_stop(p);
    sluice_span whole = p->first_span;
    int32_t first = p->tokens_done, left = (stop ? stop->tokens : whole.count) - first;
    int32_t count = p->piece_tokens ? howmany(left, howmany(left, p->piece_tokens)) : left;
    sluice_op op;
    graph_bind(node, p->lane, p->size, &op);
    narrow(node, &op, first, count);
    if (!write_span(node, &op, (sluice_span){0, count, whole.position + first, whole.sequence}, err) ||
        !pass_run_op(p, node, &op, 1, err))
        return false;
    const sluice_tensor *state = state_of(&op);
    uint64_t row_bytes = state ? state->stride[0] : 0;
    if (state && stop && count == left &&
        !(link_read(node->site->link, stop->rows + p->stop_bytes,
                    place_plus(place_of(state), whole.sequence * row_bytes), row_bytes, err) &&
          pass_finish_reads(p, node->site, err)))
        return false;
    p->tokens_done += count;
    if (p->tokens_done < whole.count)
        return true;
    p->tokens_done = 0;
    p->stop_bytes += row_bytes;
    p->next = node->next;
    return write_span(node, &op, whole, err);
}
