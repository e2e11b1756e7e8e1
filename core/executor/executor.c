#include "executor/executor.h"

#include "check/proof.h"
#include "executor/pieces.h"
#include "executor/replay.h"
#include "experts/split.h"
#include "graph/timing.h"

#include <stdlib.h>

/* From this many picks for each expert, a pass reads nearly all of a layer's experts. */
enum { PICKS_FOR_READING_AHEAD = 2 };

static bool prove(const plan *p, const site *s, sluice_error *err) {
    proof asked = {0};
    for (const graph_node *node = p->graph.nodes; node; node = node->next)
        for (const graph_node *part = node; part; part = graph_next_part(node, part))
            if (part->site == s && !part->from)
                proof_add(&asked, &part->op);
    return device_prove(p->devices, s->device, &asked, err);
}

static bool open_links(plan *p, sluice_error *err) {
    for (site *s = p->sites; s <= p->cpu; s++) {
        if (!plan_uses(p, s) && s != p->cpu)
            continue;
        s->link = prove(p, s, err) ? link_open(p->devices, s->device, s->staging_bytes, err) : NULL;
        if (!s->link)
            return false;
    }
    return true;
}

static bool drain_links(const plan *p, sluice_error *err) {
    bool ok = true;
    for (const site *s = p->sites; s < p->sites + p->site_count; s++)
        ok &= !s->link || link_drain(s->link, err);
    return ok;
}

bool executor_init(executor *e, plan *p, const sluice_config *config, sluice_error *err) {
    const dimensions *d = &p->model->dims;
    residence_terms terms = {config->no_mmap, config->mlock, .fits = !p->exceeds_memory};
    e->plan = p;
    e->layer_tickets = allocate(p->site_count, sizeof *e->layer_tickets, err);
    e->loads = allocate(d->experts, sizeof *e->loads, err);
    e->ids = allocate((size_t)d->used_experts * p->capacity.chunk, sizeof *e->ids, err);
    return e->layer_tickets && e->loads && e->ids &&
           profile_init(&e->profile, p->sites, p->site_count, err) &&
           (!p->exceeds_memory || (e->reader = read_ahead_new(err))) && open_links(p, err) &&
           storage_init(&e->storage, &p->graph, &p->layout, p->model->file, terms, err) &&
           splits_load(&p->graph, err) && drain_links(p, err) && replay_record(&p->graph, err);
}

void executor_free(executor *e) {
    plan *p = e->plan;
    if (!p)
        return;
    sluice_error ignored;
    read_ahead_free(e->reader);
    drain_links(p, &ignored);
    replay_forget(&p->graph);
    for (site *s = p->sites; s < p->sites + p->site_count; s++) {
        cache_free(s->cache);
        link_close(s->link);
    }
    storage_free(&e->storage);
    profile_free(&e->profile);
    free(e->layer_tickets);
    free(e->loads);
    free(e->ids);
}

void executor_begin(executor *e, lane in, pass_size size, sluice_span first_span) {
    e->passes[in] = (pass){in, size, first_span, &e->profile, .next = e->plan->graph.nodes};
}

static bool is_main_experts(const graph_node *node) {
    return !node->from && node->op.kind == SLUICE_OP_EXPERTS && node->role != ROLE_SHARED_EXPERTS;
}

/* Asks for the stored experts of the first layer from this node on. */
static void read_experts_ahead(const executor *e, const pass *p, const graph_node *node) {
    const dimensions *d = &e->plan->model->dims;
    if (!e->reader || p->size.rows[PER_TOKEN] * d->used_experts < PICKS_FOR_READING_AHEAD * d->experts)
        return;
    while (node && !is_main_experts(node))
        node = node->next;
    graph_value *values[MOST_OPERANDS + 1];
    size_t count = node ? graph_values_of(node->split ? node->split->cpu : node, values) : 0;
    for (size_t i = 0; i < count; i++)
        if (values[i]->weight && !values[i]->home)
            read_ahead_ask(e->reader, graph_address((sluice_tensor){.buffer = values[i]}, p->lane),
                           values[i]->weight->bytes);
}

/* A device's ids are fetched only while tracing. */
static bool record_routing(executor *e, pass *p, const graph_node *node, sluice_error *err) {
    sluice_op op;
    sluice_tensor *ids = &op.route.ids;
    if (!graph_bind(node, p->lane, p->size, &op) || ids->shape[1] == 1)
        return true;
    if (site_home(node->site)) {
        if (!e->profile.tracing)
            return true;
        if (!link_read(node->site->link, e->ids, place_of(ids), tensor_bytes(ids), err) ||
            !link_finish_reads(node->site->link, err))
            return false;
        ids->buffer = e->ids;
        ids->offset = 0;
    }
    count_loads(ids, op.route.logits.shape[0], e->loads);
    profile_routing(&e->profile, e->loads, op.route.logits.shape[0]);
    return true;
}

static bool is_fetch(const graph_node *node) {
    return node && node->from && node->from->home;
}

/* Runs the next node, or the recording that begins there. */
static bool step(executor *e, pass *p, sluice_error *err) {
    const graph_node *node = p->next;
    void *recording = replay_find(p, node);
    const graph_node *end = recording ? node->recordings->end : node->next;
    bool ok;
    if (is_main_experts(node) && !p->tokens_done)
        read_experts_ahead(e, p, end);
    if (goes_in_pieces(p))
        return run_piece(p, err);
    if (node->split)
        ok = split_run(p, node->split, err);

    else
        ok = recording ? replay_run(node, recording, err) : pass_run(p, node, err);
    if (ok && is_fetch(node) && !(is_fetch(end) && end->site == node->site))
        ok = pass_finish_reads(p, node->site, err);
    if (ok && !node->from && node->op.kind == SLUICE_OP_ROUTE)
        ok = record_routing(e, p, node, err);
    for (; node != end && node->site->pool.slots && !node->split; node = node->next)
        p->link_idle_seconds += node_seconds(node, p->size, (uint32_t)p->first_span.position);
    p->next = end;
    return ok;
}

/* At a pass's end, waits for all its work. Between layers, waits for the layer before, so that the devices
 * stay busy and yet a short pass does not queue behind the whole of a long one. */
static bool catch_up(executor *e, pass *p, sluice_error *err) {
    for (size_t i = 0; i < e->plan->site_count; i++) {
        const site *s = &e->plan->sites[i];
        uint64_t earlier = e->layer_tickets[i], *latest = &e->layer_tickets[i];
        if (s->link && s->device->queues &&
            !(link_signal(s->link, SLUICE_QUEUE_COMPUTE, latest, err) &&
              pass_wait(p, s, p->next ? earlier : *latest, err)))
            return false;
    }
    return true;
}

bool executor_run(executor *e, lane in, bool one_layer, sluice_error *err) {
    pass *p = &e->passes[in];
    devices_use_threads(e->plan->devices, pass_reads_prompt(p));
    if (p->next == e->plan->graph.nodes)
        read_experts_ahead(e, p, p->next);
    int layer = MAX(p->next->layer, 0);
    bool ok, pauses;
    do {
        bool is_piece = p->piece_tokens && goes_in_pieces(p);
        ok = step(e, p, err);
        pauses = one_layer && p->next && (p->next->layer > layer || (is_piece && p->next->layer == layer));
    } while (ok && p->next && !pauses);
    if (ok && catch_up(e, p, err))
        return true;
    sluice_error later;
    p->next = NULL;
    drain_links(e->plan, &later);
    for (site *s = e->plan->sites; s < e->plan->sites + e->plan->site_count; s++)
        if (s->cache)
            cache_empty(s->cache); /* an upload may have been lost */
    return false;
}

static device_link *link_of(const executor *e, const graph_value *state) {
    return (state->home ? state->home : e->plan->cpu)->link;
}

bool executor_copy_state(executor *e, const graph_value *state, uint64_t to, uint64_t from, uint64_t bytes,
                         sluice_error *err) {
    place start = state->places[LANE_LONG];
    return link_copy(link_of(e, state), place_plus(start, to), place_plus(start, from), bytes, err);
}

bool executor_read_state(executor *e, void *to, const graph_value *state, uint64_t from, uint64_t bytes,
                         sluice_error *err) {
    device_link *link = link_of(e, state);
    if (link_read(link, to, place_plus(state->places[LANE_LONG], from), bytes, err))
        return link_finish_reads(link, err);
    sluice_error later;
    link_drain(link, &later);
    return false;
}

bool executor_write_state(executor *e, const graph_value *state, uint64_t to, const void *from,
                          uint64_t bytes, sluice_error *err) {
    return link_write(link_of(e, state), SLUICE_QUEUE_COMPUTE, place_plus(state->places[LANE_LONG], to), from,
                      bytes, err);
}
