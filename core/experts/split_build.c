/* The nodes and values of a split, and what its steps cost. */
#include "experts/split.h"

#include "graph/timing.h"

#include <math.h>

enum { PIECE_ALIGNMENT = 256 };

/* An expert is a matrix of each stack of weights, and a row of each stack of biases. */
static size_t expert_axis(size_t piece) {
    return piece < EXPERT_PIECES / 2 ? 2 : 1;
}

/* Returns the bytes of a slot. */
static uint64_t find_pieces(sluice_experts_op op, expert_piece pieces[EXPERT_PIECES]) {
    sluice_tensor *stacks[EXPERT_PIECES] = EXPERT_STACKS(&op);
    uint64_t offset = 0;
    for (size_t i = 0; i < EXPERT_PIECES; i++) {
        sluice_tensor one = *stacks[i];
        one.shape[expert_axis(i)] = 1;
        pieces[i] = (expert_piece){*stacks[i], one.stride[expert_axis(i) - 1], tensor_bytes(&one), offset};
        offset += roundup(pieces[i].bytes, PIECE_ALIGNMENT);
    }
    return offset;
}

void split_count(const graph_node *node, site *main, site *const *homes) {
    expert_piece pieces[EXPERT_PIECES];
    uint64_t bytes = find_pieces(node->op.experts, pieces);
    for (uint32_t e = 0; e < node->op.experts.gate.shape[2]; e++) {
        site *pinned = homes ? homes[e] : NULL, *holder = site_home(pinned ? pinned : main);
        if (!holder)
            continue;
        holder->pool.slot_bytes = MAX(holder->pool.slot_bytes, bytes);
        holder->pool.movable += !pinned;
        holder->pool.pinned += pinned != NULL;
        holder->pool.pinned_bytes += pinned ? bytes : 0;
    }
}

void split_mark(graph *g, graph_node *node, site *main, site *const *homes, double forced) {
    uint32_t experts = node->op.experts.gate.shape[2];
    expert_split s = {.head = node,
                      .homes = graph_alloc(g, experts, sizeof(void *)),
                      .experts = experts,
                      .forced = forced,

                      .loads = graph_alloc(g, experts, sizeof *s.loads),
                      .missing = graph_alloc(g, experts, sizeof *s.missing),
                      .table = graph_alloc(g, experts, sizeof *s.table)};
    node->site = main;
    node->split = graph_alloc(g, 1, sizeof s);
    if (!node->split)
        return;
    if (homes)
        memcpy(s.homes, homes, experts * sizeof(void *));
    s.expert_bytes = find_pieces(node->op.experts, s.pieces);
    *node->split = s;
}

/* Building. As with a model, the first failure makes the later calls do nothing. */

typedef struct {
    graph *graph;
    expert_split *split;
    sluice_experts_op stored; /* the op on host memory, with neither slots, residual nor output */
    graph_node unused;        /* stands in for a part after a failure */
} builder;

static sluice_tensor twin_of(builder *b, sluice_tensor tensor, site *s) {
    tensor.buffer = graph_twin(b->graph, tensor.buffer, site_home(s));
    return tensor;
}

static graph_node *add_part(builder *b, graph_node part) {
    graph_node *head = b->split->head, *added = graph_alloc(b->graph, 1, sizeof *added);
    if (!added)
        return &b->unused;
    part.layer = head->layer;
    part.next = head->parts;
    *added = part;
    return head->parts = added;
}

static graph_node *add_copy(builder *b, site *s, sluice_tensor from, sluice_tensor to) {
    return add_part(b, (graph_node){.from = from.buffer, .to = to.buffer, .site = s});
}

static graph_node *give(builder *b, graph_node *node, site *s) {
    sluice_fault why_not;
    if (!b->graph->failed && !graph_offer(b->graph, node, s, &why_not))
        graph_fail(b->graph, "%s cannot take a share of the experts of layer %d: %s", s->device->info.name,
                   node->layer, why_not.message);
    return node;
}

static graph_node *add_op(builder *b, site *s, sluice_op op) {
    op.size = sizeof op;
    return give(b, add_part(b, (graph_node){.op = op}), s);
}

static graph_value *pool_value(builder *b, site *s) {
    expert_pool *pool = &s->pool;
    uint64_t bytes = (pool->pinned + pool->slots) * pool->slot_bytes;
    if (!pool->value)
        pool->value = graph_add_value(b->graph, &(graph_value){.kind = VALUE_POOL,
                                                               .rows = FIXED_ROWS,
                                                               .bytes = {bytes, bytes},
                                                               .unit = pool->slot_bytes,
                                                               .home = s});
    return pool->value;
}

/* The op with a slot table of its own, over the site's pool if it has memory. */
static sluice_experts_op share_of(builder *b, sluice_experts_op op, site *s) {
    op.slots = graph_fixed(b->graph, VALUE_TEMPORARY, tensor_make(SLUICE_I32, b->split->experts, 1, 1));
    if (op.slots.buffer)
        ((graph_value *)op.slots.buffer)->home = site_home(s);
    sluice_tensor *stacks[EXPERT_PIECES] = EXPERT_STACKS(&op);
    for (size_t i = 0; site_home(s) && i < EXPERT_PIECES; i++) {
        uint32_t slots = s->pool.pinned + s->pool.slots;
        if (!sluice_present(stacks[i]))
            continue;
        stacks[i]->buffer = pool_value(b, s);
        stacks[i]->offset = b->split->pieces[i].offset;
        stacks[i]->shape[expert_axis(i)] = slots;
        stacks[i]->stride[1] = slots * s->pool.slot_bytes;
        stacks[i]->stride[expert_axis(i) - 1] = s->pool.slot_bytes;
    }
    return op;
}

static graph_node *add_share(builder *b, sluice_experts_op op, site *s) {
    return add_op(b, s, (sluice_op){.kind = SLUICE_OP_EXPERTS, .experts = share_of(b, op, s)});
}

static sluice_tensor *input_of(sluice_experts_op *op, size_t input) {
    return input == SPLIT_IDS ? &op->ids : input == SPLIT_X ? &op->x : &op->weights;
}

static bool has_helper(const expert_split *s, const site *wanted) {
    const split_helper *h = s->helpers;
    while (h && h->work->site != wanted)
        h = h->next;
    return h;
}

static void add_helper(builder *b, site *s, site *cpu, sluice_tensor partial) {
    split_helper *h = graph_alloc(b->graph, 1, sizeof *h);
    if (!h)
        return;
    sluice_experts_op op = b->stored;
    for (size_t i = 0; i < SPLIT_INPUTS; i++) {
        *input_of(&op, i) = twin_of(b, *input_of(&op, i), s);
        h->sends[i] = add_copy(b, s, *input_of(&b->stored, i), *input_of(&op, i));
    }
    op.out = twin_of(b, partial, s);
    sluice_tensor returned = twin_of(b, partial, cpu);
    h->work = add_share(b, op, s);
    h->fetch = add_copy(b, s, op.out, returned);
    h->deliver = add_copy(b, b->split->head->site, returned, partial);
    h->next = b->split->helpers;
    b->split->helpers = h;
}

/* The CPU's part has a residual, so that it can be computed in several slices. */
static void add_gpu_parts(builder *b, site *cpu, sluice_tensor partial) {
    expert_split *s = b->split;
    site *main = s->head->site;
    sluice_experts_op op = b->stored;
    op.out = partial;
    s->wave = add_share(b, op, main);
    for (size_t i = 0; i < SPLIT_INPUTS; i++) {
        *input_of(&b->stored, i) = twin_of(b, *input_of(&op, i), cpu);
        s->fetches[i] = add_copy(b, main, *input_of(&op, i), *input_of(&b->stored, i));
    }
    op = b->stored;
    op.residual = twin_of(b, partial, cpu);
    op.out = twin_of(b, partial, cpu);
    s->cpu = add_share(b, op, cpu);
    s->deliver = add_copy(b, main, op.out, partial);
}

static void build(graph *g, expert_split *s, site *cpu) {
    graph_node *head = s->head;
    sluice_experts_op *op = &head->op.experts;
    builder b = {g, s, .stored = *op};
    b.stored.residual = b.stored.out = (sluice_tensor){0};
    for (size_t i = 0; i < EXPERT_PIECES; i++)
        if (sluice_present(&s->pieces[i].stack))
            ((graph_value *)s->pieces[i].stack.buffer)->home = NULL;
    sluice_tensor partial = twin_of(&b, op->out, head->site);
    *op = share_of(&b, *op, head->site);
    s->cpu = give(&b, head, head->site);
    s->add = add_op(&b, head->site,
                    (sluice_op){.kind = SLUICE_OP_COMBINE,
                                .combine = {partial, .residual = op->out, .out = op->out, .scale = 1}});
    if (site_home(head->site))
        add_gpu_parts(&b, cpu, partial);
    for (uint32_t e = 0; e < s->experts && !g->failed; e++)
        if (s->homes[e] && s->homes[e] != head->site && !has_helper(s, s->homes[e]))
            add_helper(&b, s->homes[e], cpu, partial);
}

/* Links the splits of one main site into a ring, from the first on. */
static void link_ring(graph_node *first) {
    expert_split *last = first->split;
    for (const graph_node *node = first->next; node; node = node->next)
        if (node->split && node->site == first->site) {
            node->split->before = last;
            last = node->split;
        }
    first->split->before = last;
}

bool splits_build(graph *g, site *cpu, sluice_error *err) {
    for (graph_node *node = g->nodes; node && !g->failed; node = node->next) {
        if (node->split && !node->split->before)
            link_ring(node);
        if (node->split)
            build(g, node->split, cpu);
    }
    return graph_ok(g, err);
}

expert_speed split_speed(const expert_split *s, const site *on) {
    const sluice_tensor *gate = &s->pieces[0].stack;
    return (expert_speed){seconds_at((double)s->expert_bytes, on->rates.bytes_per_second),
                          seconds_at(6.0 * gate->shape[0] * gate->shape[1], on->rates.operations_per_second)};
}

split_costs split_costs_of(const expert_split *s, uint32_t tokens, bool is_prompt) {
    const device_rates *gpu = &s->head->site->rates, *cpu = &s->cpu->site->rates;
    double bytes = (double)s->expert_bytes,
           rows = (double)tokens * s->pieces[0].stack.shape[0] * sizeof(float);
    double adding = gpu->op_seconds + seconds_at(3 * rows, gpu->bytes_per_second);
    double calls = 0; /* each piece is a copy that the host has to queue */
    for (size_t i = 0; i < EXPERT_PIECES; i++)
        calls += s->pieces[i].bytes ? gpu->op_seconds : 0;
    /* Through staging an expert is read, written and read again, so RAM may be slower than the link. */
    double upload = MAX(seconds_at(bytes, gpu->link_bytes_per_second),
                        s->imported ? 0 : seconds_at(3 * bytes, cpu->bytes_per_second));
    return (split_costs){.gpu = split_speed(s, s->head->site),
                         .cpu = split_speed(s, s->cpu->site),
                         .upload = MAX(calls + upload, 1e-9),
                         .staging = calls + (s->imported ? 0 : seconds_at(2 * bytes, cpu->bytes_per_second)),
                         .wave = 2 * gpu->op_seconds + adding,
                         .fetch = seconds_at(rows, gpu->link_bytes_per_second) +
                                  seconds_at(2 * rows, cpu->bytes_per_second),
                         .send = gpu->op_seconds + seconds_at(rows, gpu->link_bytes_per_second) + adding,
                         .worth_caching = INFINITY,
                         .forced = s->head->site->pool.slots && (is_prompt || s->forced < 0) ? s->forced : 0};
}
