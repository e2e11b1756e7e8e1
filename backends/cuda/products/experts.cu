/* The experts op with the backend's own kernels: a product that widens and activates, and one that narrows.
 *
 * A thin narrowing product sums each token's experts in one block. In tiles they are in different blocks, and
 * atomic sums would vary from run to run; so each pair's row is stored, and the last block adds them. */
#include "ops.cuh"
#include "products/paths.cuh"
#include "products/sums.cuh"

#include <initializer_list>

static activation activation_of(uint32_t kind) {
    const float gelu_slope = -2 * 0.7978845608f * LOG2_E;
    if (kind == SLUICE_GEGLU)
        return {INFINITY, 0, gelu_slope, 0.044715f * gelu_slope};
    return kind == SLUICE_CLAMPED_SWIGLU ? activation{7, 1, -1.702f * LOG2_E, 0}
                                         : activation{INFINITY, 0, -LOG2_E, 0};
}

KERNEL(ROW_THREADS) activate_row(activation gating, rows<float> gate, rows<float> up, uint32_t width) {
    await_earlier_kernels();
    for (uint32_t first = threadIdx.x * 4; first < width; first += blockDim.x * 4) {
        float4 g = load_four(gate[blockIdx.x], first, width), u = load_four(up[blockIdx.x], first, width);
        store_four(gate[blockIdx.x], first, width,
                   make_float4(activate(gating, g.x, u.x), activate(gating, g.y, u.y),
                               activate(gating, g.z, u.z), activate(gating, g.w, u.w)));
    }
}

void activate_rows(cuda_device &device, uint32_t kind, rows<float> gate, rows<float> up, uint32_t width,
                   uint32_t count) {
    launch(device, "activate_row", activate_row, block_for_each_row(width, count), activation_of(kind), gate,
           up, width);
}

KERNEL(ROW_THREADS, 1) sum_token(const __grid_constant__ routing r, const __grid_constant__ summing s) {
    await_earlier_kernels();
    for (uint32_t first = threadIdx.x * 4; first < s.width; first += blockDim.x * 4)
        sum_places(r, s, blockIdx.x, first);
}

/* A warp for each token. One whose experts are all absent is finished here, since no tile will have it. */
KERNEL(ROW_THREADS, 1)
count_pending(const __grid_constant__ routing r, const __grid_constant__ summing s, uint32_t tokens) {
    await_earlier_kernels();
    uint32_t token = blockIdx.x * (ROW_THREADS / WARP) + warp_index(), present = 0;
    if (token >= tokens)
        return;
    for (uint32_t place = lane_index(); place < r.used; place += WARP)
        present += matrix_of_expert(r, r.ids[token][place]) >= 0;
    present = warp_sum(present);
    for (uint32_t slab = lane_index(); slab < s.pending.stride; slab += WARP)
        s.pending[token][slab] = present;
    for (uint32_t first = lane_index() * 4; !present && first < s.width; first += WARP * 4)
        store_four(s.out[token], first, s.width,
                   s.residual.data ? load_four(s.residual[token], first, s.width) : float4{});
}

static summing summing_of(const sluice_experts_op &op, rows<float> partial, rows<uint32_t> pending) {
    return {partial, rows_of<const float>(op.residual), rows_of(op.out), op.out.shape[0], pending};
}

void sum_pairs(cuda_device &device, const sluice_experts_op &op, const routing &r, rows<float> partial) {
    launch(device, "sum_token", sum_token, block_for_each_row(op.out.shape[0], op.out.shape[1]), r,
           summing_of(op, partial, {}));
}

part expert_part(const sluice_tensor &weight, const sluice_tensor &bias, rows<float> out) {
    return {matrix_of(weight), rows_of<const float>(bias), {}, out};
}

routing count_routes(const sluice_experts_op &op) {
    routing r = {};
    r.used = larger(op.ids.shape[0], 1);
    r.experts = sluice_present(&op.slots) ? op.slots.shape[0] : larger(op.gate.shape[2], 1);
    return r;
}

void find_routes(const sluice_experts_op &op, routing &r) {
    r.ids = rows_of<const int32_t>(op.ids), r.weights = rows_of<const float>(op.weights);
    r.slots = address_of<const int32_t>(op.slots);
}

struct experts_room {
    bool thin, gated;
    routing routes;
    rows<uint8_t> packed_x, packed_hidden;
    rows<float> gate, up, partial;
    rows<uint32_t> pending;
};

static experts_room make_room(const sluice_experts_op &op, uint32_t tokens, bool thin, carver &scratch) {
    const bool routed = sluice_present(&op.ids), packs_hidden = !is_float_format(op.down.format);
    const bool packs_x = !is_float_format(op.gate.format) || !is_float_format(op.up.format);
    const uint32_t width = op.x.shape[0], hidden = op.gate.shape[1];
    experts_room room = {};
    room.thin = thin, room.routes = count_routes(op);
    room.gated = op.gate.format == op.up.format && (thin || (packs_x && packs_hidden));
    const size_t pairs = (size_t)tokens * room.routes.used;
    if (routed)
        reserve_shares(room.routes, tokens, scratch);
    if (packs_x)
        room.packed_x = scratch.take_rows<uint8_t>(tokens, packed_bytes(width));
    if (packs_hidden)
        room.packed_hidden = scratch.take_rows<uint8_t>(pairs, packed_bytes(hidden));
    if (thin || !room.gated)
        room.gate = scratch.take_rows<float>(pairs, round_up(hidden, 4));
    if (!room.gated)
        room.up = scratch.take_rows<float>(pairs, round_up(hidden, 4));
    if (routed && !thin)
        room.partial = scratch.take_rows<float>(pairs, round_up(width, 4));
    if (routed && !thin && packs_hidden)
        room.pending = scratch.take_rows<uint32_t>(tokens, divide_up(width, FEWEST_SLAB_ROWS));
    return room;
}

static uint64_t room_bytes(const sluice_experts_op &op, uint32_t tokens, bool thin) {
    carver measure = {};
    make_room(op, tokens, thin, measure);
    return measure.bytes();
}

static uint32_t most_piece_tokens(const cuda_device &device, const sluice_experts_op &op) {
    const uint32_t SAMPLE = MOST_TILE_TOKENS;
    return (uint32_t)larger(device.products->scratch_budget * SAMPLE / room_bytes(op, SAMPLE, false), SAMPLE);
}

bool supports_experts(cuda_device &device, const sluice_op &any, uint64_t &scratch_bytes,
                      sluice_fault *why_not) {
    const sluice_experts_op &op = any.experts;
    scratch_bytes = larger(room_bytes(op, smaller(op.x.shape[1], THIN_TOKENS), true),
                           room_bytes(op, smaller(op.x.shape[1], most_piece_tokens(device, op)), false));
    if (may_use_library(device, any))
        scratch_bytes = larger(scratch_bytes, library_scratch_bytes(device, any));
    return fits_matrix(op.x, why_not) && fits_matrix(op.gate, why_not) && fits_matrix(op.up, why_not) &&
           fits_matrix(op.down, why_not);
}

static void widen(cuda_device &device, const sluice_experts_op &op, const experts_room &room,
                  uint32_t tile_tokens) {
    product p = {};
    p.kind = room.gated ? GATED : PLAIN, p.tokens = op.x.shape[1], p.count = 2;
    p.parts[0] = expert_part(op.gate, op.gate_bias, room.gate);
    p.parts[1] = expert_part(op.up, op.up_bias, room.up);
    p.input = input_of(rows_of<const float>(op.x), op.x.shape[0], p.tokens, room.packed_x);
    p.routes = room.routes, p.gating = activation_of(op.activation), p.hidden = room.packed_hidden;
    multiply(device, p, room.thin, tile_tokens);
    if (!room.gated)
        activate_rows(device, op.activation, room.gate, room.up, op.gate.shape[1],
                      p.tokens * room.routes.used);
}

static void narrow(cuda_device &device, const sluice_experts_op &op, const experts_room &room,
                   uint32_t tile_tokens) {
    product p = {};
    p.kind = room.thin ? SUMMED : PLAIN, p.tokens = op.x.shape[1], p.count = 1;
    p.parts[0] = expert_part(op.down, op.down_bias, room.partial.data ? room.partial : rows_of(op.out));
    if (!room.partial.data)
        p.parts[0].residual = rows_of<const float>(op.residual);
    p.input = input_of({room.gate.data, room.gate.stride}, op.down.shape[0], p.tokens * room.routes.used,
                       room.packed_hidden);
    p.input.by_pair = true, p.routes = room.routes;
    p.then_sum = summing_of(op, room.partial, room.pending);
    if (room.pending.data)
        launch(device, "count_pending", count_pending, {divide_up(p.tokens, ROW_THREADS / WARP), ROW_THREADS},
               p.routes, p.then_sum, p.tokens);
    multiply(device, p, room.thin, tile_tokens);
    if (room.partial.data && !room.pending.data)
        sum_pairs(device, op, room.routes, room.partial);
}

static void run_piece(cuda_device &device, const sluice_experts_op &op, bool thin, carver scratch) {
    experts_room room = make_room(op, op.x.shape[1], thin, scratch);
    uint32_t tile_tokens = MOST_TILE_TOKENS;
    for (const sluice_tensor *weight : {&op.gate, &op.up, &op.down})
        tile_tokens = smaller(tile_tokens, tile_tokens_for(device, matrix_of(*weight)));
    find_routes(op, room.routes);
    if (room.routes.ids.data && thin)
        list_shares(device, room.routes, op.x.shape[1]);
    else if (room.routes.ids.data)
        sort_pairs(device, room.routes, op.x.shape[1], tile_tokens);
    widen(device, op, room, tile_tokens);
    narrow(device, op, room, tile_tokens);
}

static void experts_with_own_kernels(cuda_device &device, const sluice_op &any) {
    const uint32_t tokens = any.experts.x.shape[1];
    const bool thin = tokens <= THIN_TOKENS && tokens * any.experts.ids.shape[0] <= THIN_PAIRS;
    const uint32_t size = divide_up(tokens, divide_up(tokens, most_piece_tokens(device, any.experts)));
    for (uint32_t first = 0; first < tokens; first += size) {
        sluice_experts_op piece = any.experts;
        for (sluice_tensor *t : {&piece.x, &piece.ids, &piece.weights, &piece.residual, &piece.out})
            t->offset += first * t->stride[0], t->shape[1] = smaller(tokens - first, size);
        run_piece(device, piece, thin, carve(any));
    }
}

void run_experts(cuda_device &device, const sluice_op &op) {
    run_faster_path(device, op, experts_with_own_kernels, experts_through_library);
}
