/* The geometry and parameters of the product kernels, and the linear op. */
#include "products.h"

#include <string.h>

enum { VECTOR_TOKENS = 4, MOST_BLOCK_LANES = 32 };

static routing route_by(encoder *e, const product_routing *r) {
    return (routing){reads(e, &r->ids), reads(e, &r->slots), places_of(&r->ids)};
}

/* Few tokens. */

/* More threads to a row make more workgroups, but each of those rounds all the activations again. */
static uint32_t choose_lanes(const encoder *e, const product *m, uint64_t rows, uint32_t places, bool gated) {
    bool blocks = weights_in_blocks(&m->weight);
    uint32_t threads = e->gpu->adapter.threads, lanes = CLUSTER;
    uint64_t items = blocks ? (uint64_t)m->x.shape[0] / SLICE * places : m->x.shape[0] / 4;
    uint64_t most = MIN(items, MIN(blocks ? MOST_BLOCK_LANES : threads, threads >> gated));
    while (2 * lanes <= most && rows * lanes < (uint64_t)e->gpu->adapter.enough_groups * threads)
        lanes *= 2;
    return lanes;
}

/* `p` has what is particular to its mode. */
static void dispatch_vector(encoder *e, const product *m, vector_parameters p) {
    bool gated = (p.how & 255) == VECTOR_GATED, summed = (p.how & 255) == VECTOR_SUMMED;
    kernel k = kernel_for(e->gpu, KERNEL_VECTOR);
    weights_specialise(&k, &m->weight);
    k.dot = e->gpu->dot && k.block > 1;
    k.tokens = m->tokens > 1 && !sluice_present(&m->routing.ids) ? VECTOR_TOKENS : 1;
    p.x = reads(e, &m->x);
    p.bias = reads(e, &m->bias);
    p.result = writes(e, &m->out);
    p.weight = reads_stack(e, &m->weight);
    p.route = route_by(e, &m->routing);
    p.width = m->x.shape[0];
    p.rows = m->weight.shape[1];
    p.tokens = m->tokens;
    uint64_t jobs = howmany(m->tokens, k.tokens) * (summed ? 1 : p.route.used);
    uint32_t lanes = choose_lanes(e, m, jobs * p.rows << gated, summed ? p.route.used : 1, gated);
    p.how |= (uint32_t)__builtin_ctz(lanes) << 16;
    DISPATCH(e, k, p, jobs * howmany(p.rows, k.threads / lanes >> gated));
}

void product_few(encoder *e, const product *m) {
    dispatch_vector(e, m, (vector_parameters){.extra = reads(e, &m->residual), .how = VECTOR_PLAIN});
}

bool product_can_gate(const sluice_tensor *gate, const sluice_tensor *up) {
    kernel one = {0}, other = {0};
    weights_specialise(&one, gate);
    weights_specialise(&other, up);
    return !memcmp(&one, &other, sizeof one);
}

void product_few_gated(encoder *e, const product *m, const sluice_tensor *up, const sluice_tensor *up_bias,
                       uint32_t activation) {
    dispatch_vector(e, m,
                    (vector_parameters){.extra = reads(e, up_bias),
                                        .second = reads_stack(e, up),
                                        .how = VECTOR_GATED | activation << 8});
}

void product_few_summed(encoder *e, const product *m) {
    dispatch_vector(e, m,
                    (vector_parameters){.extra = reads(e, &m->residual),
                                        .second = reads_stack(e, &m->routing.weights),
                                        .how = VECTOR_SUMMED});
}

/* Many tokens. */

rounded rounded_scratch(encoder *e, uint32_t width, uint32_t rows) {
    sluice_tensor codes = take_scratch(e, width / 4, rows);
    return (rounded){codes, take_scratch(e, 2 * (width / SLICE), rows)};
}

uint64_t rounded_row_bytes(uint32_t width) {
    return (uint64_t)width + width / SLICE * 8;
}

void product_prepare(encoder *e, const sluice_tensor *x, const sluice_tensor *up, uint32_t activation,
                     const rounded *codes, const sluice_tensor *floats) {
    prepare_parameters p = {.x = reads(e, x),
                            .up = reads(e, up),
                            .codes = writes(e, &codes->codes),
                            .scales = writes(e, &codes->scales),
                            .result = writes(e, floats),
                            .width = x->shape[0],
                            .activation = activation};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_PREPARE), p, groups_for_rows(e, howmany(p.width, 4), x->shape[1]));
}

/* A tile has half as many rows and columns as its workgroup has threads. */
static uint32_t small_tile(const gpu *g) {
    return MAX(MAX(g->adapter.threads / 4, g->adapter.subgroup), 32);
}

/* Large tiles unpack each weight for more tokens. They pay if they are mostly full and occupy the device. */
static uint32_t choose_tile(const encoder *e, const product_routing *r, uint32_t tokens, uint32_t rows) {
    uint32_t large = e->gpu->adapter.threads / 2, small = small_tile(e->gpu);
    if (sluice_present(&r->ids))
        return (uint64_t)tokens * places_of(&r->ids) > (uint64_t)r->experts * small ? large : small;
    return tokens > small && (uint64_t)howmany(tokens, large) * howmany(rows, large) >=
                                 e->gpu->adapter.enough_groups / 2
               ? large
               : small;
}

uint32_t product_most_tiles(const encoder *e, uint32_t pairs, uint32_t experts) {
    return pairs / small_tile(e->gpu) + experts;
}

void product_sort(encoder *e, const product_routing *r, uint32_t tokens) {
    sort_parameters p = {.route = route_by(e, r),
                         .order = writes(e, &r->order),
                         .tiles = writes(e, &r->tiles),
                         .pairs = tokens * places_of(&r->ids),
                         .tile = choose_tile(e, r, tokens, 0)};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_SORT), p, r->experts);
}

static kernel tile_kernel(const gpu *g, const sluice_tensor *weight, uint32_t tile) {
    kernel k = kernel_for(g, !weights_in_blocks(weight) ? KERNEL_TILE_FLOATS
                             : g->matrices              ? KERNEL_TILE_MATRICES
                                                        : KERNEL_TILE_DOTS);
    weights_specialise(&k, weight);
    k.threads = 2 * tile;
    k.dot = k.name == KERNEL_TILE_DOTS && g->dot;
    if (k.name == KERNEL_TILE_MATRICES) {
        k.matrix_m = g->adapter.matrices.m;
        k.matrix_n = g->adapter.matrices.n;
        k.matrix_k = g->adapter.matrices.byte_k;
    }
    return k;
}

void product_many(encoder *e, const product *m, const rounded *codes) {
    const product_routing *r = &m->routing;
    bool blocks = weights_in_blocks(&m->weight);
    uint32_t rows = m->weight.shape[1], tile = choose_tile(e, r, m->tokens, rows),
             pairs = m->tokens * places_of(&r->ids);
    tile_parameters p = {.x = reads(e, blocks ? &codes->codes : &m->x),
                         .scales = reads(e, blocks ? &codes->scales : &ABSENT),
                         .order = reads(e, &r->order),
                         .tiles = reads(e, &r->tiles),
                         .bias = reads(e, &m->bias),
                         .residual = reads(e, &m->residual),
                         .result = writes(e, &m->out),
                         .weight = reads_stack(e, &m->weight),
                         .width = m->weight.shape[0],
                         .rows = rows,
                         .tokens = m->tokens,
                         .sharers = pairs / m->x.shape[1]};
    uint64_t tiles = sluice_present(&r->ids) ? pairs / tile + r->experts : howmany(pairs, tile);
    DISPATCH(e, tile_kernel(e->gpu, &m->weight, tile), p, tiles * howmany(rows, tile));
}

void product_sum(encoder *e, const product *m) {
    sum_parameters p = {.route = route_by(e, &m->routing),
                        .x = reads(e, &m->x),
                        .weights = reads(e, &m->routing.weights),
                        .residual = reads(e, &m->residual),
                        .result = writes(e, &m->out),
                        .width = m->x.shape[0]};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_SUM), p, groups_for_rows(e, howmany(p.width, 4), m->tokens));
}

/* linear. */

static product project(const sluice_linear_op *op, size_t index, uint32_t first, uint32_t count) {
    const sluice_projection *p = &op->projections[index];
    return (product){.x = some_rows(&op->x, first, count),
                     .weight = p->weight,
                     .bias = p->bias,
                     .residual = some_rows(&p->residual, first, count),
                     .out = some_rows(&p->out, first, count),
                     .tokens = count};
}

void encode_linear(encoder *e, const sluice_op *any) {
    const sluice_linear_op *op = &any->linear;
    bool few = e->tokens <= FEW_TOKENS, rounds = false;
    for (size_t i = 0; i < op->count; i++) {
        if (!accept_weights(e, &op->projections[i].weight))
            return;
        rounds |= !few && weights_in_blocks(&op->projections[i].weight);
    }
    uint32_t most = rounds ? tokens_at_a_time(e, rounded_row_bytes(op->x.shape[0])) : e->tokens;
    rounded codes = rounds ? rounded_scratch(e, op->x.shape[0], most) : (rounded){0};
    for (uint32_t first = 0; first < e->tokens; first += most)
        for (size_t i = 0; i < op->count; i++) {
            product m = project(op, i, first, MIN(most, e->tokens - first));
            if (rounds && !i)
                product_prepare(e, &m.x, &ABSENT, 0, &codes, &ABSENT);
            if (few)
                product_few(e, &m);
            else
                product_many(e, &m, &codes);
        }
}
