/* experts. Few tokens take two dispatches, with a workgroup for each pair of a token and an expert. Many are
 * sorted by expert on the device, so that each expert's weights are unpacked once for a tile of tokens. */
#include "products.h"

static product_routing routing_of(const sluice_experts_op *op, uint32_t first, uint32_t count) {
    return (product_routing){.ids = some_rows(&op->ids, first, count),
                             .slots = op->slots,
                             .weights = some_rows(&op->weights, first, count),
                             .experts = sluice_present(&op->slots) ? op->slots.shape[0] : op->gate.shape[2]};
}

/* Routed tokens read an expert once each, which is no loss while few of them share one. */
static bool are_few(const sluice_experts_op *op, uint32_t tokens) {
    if (tokens > FEW_TOKENS || places_of(&op->ids) > MOST_PLACES)
        return false;
    return !sluice_present(&op->ids) || tokens <= 2 ||
           tokens * places_of(&op->ids) <= routing_of(op, 0, 0).experts;
}

static void encode_few(encoder *e, const sluice_experts_op *op) {
    uint32_t pairs = e->tokens * places_of(&op->ids);
    sluice_tensor hidden = take_scratch(e, op->gate.shape[1], pairs);
    /* Taken even if unused: whether the two can go together depends on offsets, which a rehearsal may lack.
     */
    sluice_tensor ups = take_scratch(e, op->gate.shape[1], pairs);
    product_routing r = routing_of(op, 0, e->tokens);
    product gate = {op->x, op->gate, op->gate_bias, ABSENT, hidden, e->tokens, r};
    if (product_can_gate(&op->gate, &op->up)) {
        product_few_gated(e, &gate, &op->up, &op->up_bias, op->activation);
    } else {
        product_few(e, &gate);
        product_few(e, &(product){op->x, op->up, op->up_bias, ABSENT, ups, e->tokens, r});
        product_prepare(e, &hidden, &ups, op->activation, &(rounded){0}, &hidden);
    }
    product down = {hidden, op->down, op->down_bias, op->residual, op->out, e->tokens, r};
    if (sluice_present(&op->ids))
        product_few_summed(e, &down);
    else
        product_few(e, &down);
}

/* The scratch for some tokens. `products` holds the gates' and ups', and later the downs'. */
typedef struct {
    rounded x_codes, hidden_codes;
    sluice_tensor hidden, products, order, tiles;
} workspace;

static uint32_t products_width(const sluice_experts_op *op) {
    return MAX(2 * op->gate.shape[1], sluice_present(&op->ids) ? op->x.shape[0] : 0);
}

static uint64_t bytes_per_token(const sluice_experts_op *op) {
    uint32_t hidden = op->gate.shape[1];
    uint64_t hidden_bytes = weights_in_blocks(&op->down) ? rounded_row_bytes(hidden) : sizeof(float) * hidden;
    return rounded_row_bytes(op->x.shape[0]) +
           places_of(&op->ids) * (sizeof(float) * (products_width(op) + 2) + hidden_bytes);
}

static workspace make_workspace(encoder *e, const sluice_experts_op *op, uint32_t tokens) {
    uint32_t pairs = tokens * places_of(&op->ids);
    workspace w = {.products = take_scratch(e, products_width(op), pairs)};
    if (weights_in_blocks(&op->gate) || weights_in_blocks(&op->up))
        w.x_codes = rounded_scratch(e, op->x.shape[0], tokens);
    if (weights_in_blocks(&op->down))
        w.hidden_codes = rounded_scratch(e, op->gate.shape[1], pairs);
    else
        w.hidden = take_scratch(e, op->gate.shape[1], pairs);
    if (sluice_present(&op->ids)) {
        w.order = take_scratch(e, pairs, 1);
        w.tiles = take_scratch(e, 3, product_most_tiles(e, pairs, routing_of(op, 0, 0).experts));
    }
    return w;
}

/* The `index`th of the tensors of this shape that lie one after another in `room`. */
static sluice_tensor within(const sluice_tensor *room, uint32_t width, uint32_t rows, uint32_t index) {
    uint64_t stride = sizeof(float) * width;
    return (sluice_tensor){
        room->buffer, room->offset + stride * rows * index, SLUICE_F32, {width, rows, 1}, {stride, 0}};
}

static void encode_many(encoder *e, const sluice_experts_op *op, const workspace *w, uint32_t first,
                        uint32_t count) {
    uint32_t pairs = count * places_of(&op->ids), hidden = op->gate.shape[1];
    sluice_tensor x = some_rows(&op->x, first, count), out = some_rows(&op->out, first, count);
    sluice_tensor residual = some_rows(&op->residual, first, count),
                  activated = some_rows(&w->hidden, 0, pairs);
    sluice_tensor gates = within(&w->products, hidden, pairs, 0),
                  ups = within(&w->products, hidden, pairs, 1);
    product_routing r = routing_of(op, first, count);
    r.order = w->order;
    r.tiles = w->tiles;
    if (sluice_present(&r.ids))
        product_sort(e, &r, count);
    if (sluice_present(&w->x_codes.codes))
        product_prepare(e, &x, &ABSENT, 0, &w->x_codes, &ABSENT);
    product_many(e, &(product){x, op->gate, op->gate_bias, ABSENT, gates, count, r}, &w->x_codes);
    product_many(e, &(product){x, op->up, op->up_bias, ABSENT, ups, count, r}, &w->x_codes);
    product_prepare(e, &gates, &ups, op->activation, &w->hidden_codes, &activated);
    if (!sluice_present(&r.ids)) {
        product_many(e, &(product){activated, op->down, op->down_bias, residual, out, count, r},
                     &w->hidden_codes);
        return;
    }
    sluice_tensor downs = within(&w->products, x.shape[0], pairs, 0);
    product_many(e, &(product){activated, op->down, op->down_bias, ABSENT, downs, count, r},
                 &w->hidden_codes);
    product_sum(e, &(product){.x = downs, .residual = residual, .out = out, .tokens = count, .routing = r});
}

void encode_experts(encoder *e, const sluice_op *any) {
    const sluice_experts_op *op = &any->experts;
    if (!accept_weights(e, &op->gate) || !accept_weights(e, &op->up) || !accept_weights(e, &op->down))
        return;
    if (are_few(op, e->tokens)) {
        encode_few(e, op);
        return;
    }
    uint32_t most = tokens_at_a_time(e, bytes_per_token(op)),
             even = howmany(e->tokens, howmany(e->tokens, most));
    workspace w = make_workspace(e, op, most);
    for (uint32_t first = 0; first < e->tokens; first += even)
        encode_many(e, op, &w, first, MIN(even, e->tokens - first));
}
