#include "graph/stops.h"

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

/* The span is rewritten for each piece, and put back for the ops that follow. */
bool run_with_stops(pass *p, const graph_node *node, sluice_error *err) {
    sluice_op whole;
    graph_bind(node, p->lane, p->size, &whole);
    bool is_delta = whole.kind == SLUICE_OP_DELTA;
    const sluice_tensor *state = is_delta ? &whole.delta.state : &whole.causal_conv.state;
    place spans = place_of(is_delta ? &whole.delta.spans : &whole.causal_conv.spans);
    place row = place_plus(place_of(state), p->first_span.sequence * state->stride[0]);
    device_link *link = node->site->link;
    int32_t done = 0;
    for (size_t i = 0; i <= p->stop_count; i++) {
        int32_t end = i < p->stop_count ? p->stops[i].tokens : p->first_span.count;
        sluice_span piece = {0, end - done, p->first_span.position + done, p->first_span.sequence};
        sluice_op op = whole;
        narrow(node, &op, done, piece.count);
        if (!link_write(link, SLUICE_QUEUE_COMPUTE, spans, &piece, sizeof piece, err) ||
            !pass_run_op(p, node, &op, 1, err) ||
            (i < p->stop_count &&
             !link_read(link, p->stops[i].rows + p->stop_bytes, row, state->stride[0], err)))
            return false;
        done = end;
    }
    p->stop_bytes += state->stride[0];
    return link_write(link, SLUICE_QUEUE_COMPUTE, spans, &p->first_span, sizeof p->first_span, err) &&
           pass_finish_reads(p, node->site, err);
}
