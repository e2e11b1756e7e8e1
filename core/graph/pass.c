#include "graph/pass.h"

bool pass_run_op(pass *p, const graph_node *node, const sluice_op *op, double share, sluice_error *err) {
    activity a = {node->site, op->kind, node->layer,
                  .amount =
                      share * op_describe(op->kind)->cost(op, (uint32_t)p->first_span.position).operations};
    return profile_begin(p->profile, &a, err) && device_run(node->site->device, op, err) &&
           profile_end(p->profile, &a, err);
}

static bool run_copy(pass *p, const graph_node *node, sluice_error *err) {
    uint64_t bytes = graph_bytes(node->from, p->size);
    place from = node->from->places[p->lane], to = node->to->places[p->lane];
    activity a = {node->site, node->from->home ? ACTIVITY_FETCH : ACTIVITY_SEND, node->layer,
                  .amount = (double)bytes};
    device_link *link = node->site->link;
    return !bytes || (profile_begin(p->profile, &a, err) &&
                      (node->from->home
                           ? link_read(link, place_address(to), from, bytes, err)
                           : link_write(link, SLUICE_QUEUE_COMPUTE, to, place_address(from), bytes, err)) &&
                      profile_end(p->profile, &a, err));
}

bool pass_run(pass *p, const graph_node *node, sluice_error *err) {
    sluice_op op;
    if (node->from)
        return run_copy(p, node, err);
    return !graph_bind(node, p->lane, p->size, &op) || pass_run_op(p, node, &op, 1, err);
}

static bool wait_for(pass *p, const site *s, bool reads, uint64_t ticket, sluice_error *err) {
    activity a = {s, ACTIVITY_WAIT, .layer = p->next ? p->next->layer : -1};
    return !s->device->memory || (profile_begin(p->profile, &a, err) &&
                                  (reads ? link_finish_reads(s->link, err)
                                         : link_wait(s->link, SLUICE_QUEUE_COMPUTE, ticket, err)) &&
                                  profile_end(p->profile, &a, err));
}

bool pass_finish_reads(pass *p, const site *s, sluice_error *err) {
    return wait_for(p, s, true, 0, err);
}

bool pass_wait(pass *p, const site *s, uint64_t ticket, sluice_error *err) {
    return wait_for(p, s, false, ticket, err);
}

void count_loads(const sluice_tensor *ids, uint32_t experts, uint32_t *loads) {
    memset(loads, 0, experts * sizeof *loads);
    for (uint32_t t = 0; t < ids->shape[1]; t++) {
        const uint32_t *picked = sluice_row(ids, t, 0);
        for (uint32_t k = 0; k < ids->shape[0]; k++)
            loads[MIN(picked[k], experts - 1)]++;
    }
}
