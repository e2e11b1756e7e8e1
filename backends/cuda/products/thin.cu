/* Products with a few tokens, which wait for memory.
 *
 * A block takes a few rows of the output. Its work is a list of items, each one chunk of those rows in one
 * matrix: of one part, of the gate and then the up projection, or of every picked expert in turn. Warps take
 * items in rotation and keep sums of their own, which are added in a fixed order at the end. So a weight is
 * read once however many tokens meet it, even a small matrix has all its reads under way at once, and the
 * result is the same from run to run. */
#include "products/route.cuh"
#include "products/shares.cuh"
#include "products/thin_floats.cuh"
#include "products/thin_strips.cuh"

enum : uint32_t { MOST_WARPS = 16, FEWEST_WARPS = 4 };

/* Returns the members. A block that has no expert is left with an empty share. */
DEVICE_FN const member *find_shares(thin_block &b) {
    const routing &r = b.p.routes;
    member *members = r.members ? r.members : (member *)shared_at(b.plan.members_at);
    share *shares = r.members ? r.shares : (share *)shared_at(b.plan.shares_at);
    if (!r.members)
        group_pairs(r, b.p.tokens * r.used, (member *)shared_at(b.plan.members_at),
                    (share *)shared_at(b.plan.shares_at), (int32_t *)shared_at(b.plan.grouping_at));
    if (b.p.kind != SUMMED) {
        b.own = shares[blockIdx.y];
        return members;
    }
    b.shares = shares, b.own.count = b.p.tokens * r.used, b.matrices = 0;
    for (uint32_t first = 0, index = lane_index(); first < r.share_count; first += WARP, index += WARP)
        b.matrices += __popc(warp_ballot(index < r.share_count && shares[index].count));
    return members;
}

DEVICE_FN void list_columns(thin_block &b, const member *members) {
    for (uint32_t i = threadIdx.x; i < b.own.count; i += blockDim.x) {
        member m = member_at(members, b.own, i);
        ((column *)shared_at(b.plan.columns_at))[i] = {b.p.input.by_pair ? m.pair : m.token, m.token,
                                                       b.p.kind == SUMMED ? m.weight : 1, m.pair};
    }
    b.own.first = 0;
}

DEVICE_FN void find_input(thin_block &b, bool packed) {
    const product_input &input = b.p.input;
    if (!b.plan.prepares) {
        b.input = packed ? input.packed.data : (const uint8_t *)input.x.data;
        b.input_pitch = packed ? input.packed.stride : input.x.stride * sizeof(float);
        return;
    }
    uint8_t *own = shared_at(b.plan.input_at);
    prepared_rows to = {};
    if (packed)
        to.packed = {own, b.plan.input_pitch};
    else
        to.copy = {(float *)own, b.plan.input_pitch / sizeof(float)};
    if (input.norm && blockIdx.x == 0)
        to.normalised = input.normalised;
    prepare_rows(input, 0, input.count, to, (float *)shared_at(b.plan.squares_at));
    b.input = own, b.input_pitch = b.plan.input_pitch;
}

template <uint32_t ROWS> DEVICE_FN void write_results(const thin_block &b) {
    const product &p = b.p;
    const part &of = p.parts[b.part_index];
    for (uint32_t i = threadIdx.x; i < (p.kind == SUMMED ? p.tokens : b.own.count) * ROWS; i += blockDim.x) {
        column c = p.kind == SUMMED ? column{0, i / ROWS, 1, i / ROWS} : b.column_of(b.own, i / ROWS);
        uint32_t row = b.first_row + i % ROWS, at = c.token * ROWS + i % ROWS;
        if (row >= of.weight.rows)
            continue;
        float residual = of.residual.data ? of.residual[c.token][row] : 0, first = 0, second = 0;
        for (uint32_t warp = 0; warp < blockDim.x / WARP; warp++)
            first += b.sums<ROWS>(warp, 0)[at], second += b.sums<ROWS>(warp, 1)[at];
        of.out[c.pair][row] = p.kind == GATED ? activate(p.gating, first, second) : first + residual;
    }
}

template <typename Engine>
KERNEL(MOST_WARPS *WARP, 1)
thin_product(const __grid_constant__ product p, const __grid_constant__ thin_plan plan) {
    thin_block b = {p, plan, 0, 0, p.kind == GATED ? 2u : 1u, nullptr, {0, 0, p.tokens}, nullptr, 0};
    b.part_index = find_part(p, blockIdx.x, Engine::ROWS, b.first_row);
    const chunk_cursor item(p.input.width);
    Engine engine = {item};
    const member *members = nullptr;
    NO_UNROLL
    for (uint32_t at = lane_index() * sizeof(float); at < plan.table_at; at += WARP * sizeof(float))
        *(float *)shared_at(b.warp_memory(warp_index()) + at) = 0;
    if (p.routes.ids.data) {
        await_earlier_kernels();
        members = find_shares(b);
        if (!b.own.count)
            return;
    }
    /* Without routing, the weights are on their way while the kernel before this one still runs. */
    engine.start(b);
    list_columns(b, members);
    if (!p.routes.ids.data)
        await_earlier_kernels();
    find_input(b, Engine::ROWS == STRIP_ROWS);
    sync_block();
    engine.run(b, item);
    sync_block();
    write_results<Engine::ROWS>(b);
    if (p.then_route.logits.data && last_block_to_arrive(plan.counter, gridDim.x, shared_memory<uint32_t>()))
        for (uint32_t token = warp_index(); token < p.tokens; token += blockDim.x / WARP)
            route_token(p.then_route, token);
}

/* Preparing the input in every block saves a launch, as long as it is little work for the GPU as a whole. */
static bool blocks_should_prepare(const cuda_device &device, const product_input &input, size_t row_bytes,
                                  size_t blocks) {
    const size_t MOST_BYTES = 24 << 10, MOST_VALUES_PER_PROCESSOR = 48 << 10;
    return (input.norm || input.packed.data) && input.count * row_bytes <= MOST_BYTES &&
           blocks * input.count * input.width <= MOST_VALUES_PER_PROCESSOR * device.processors;
}

/* Lays out what the block's warps share. The first word is last_block_to_arrive's. */
static void plan_common_memory(const product &p, thin_plan &plan) {
    uint32_t next = PIECE, pairs = p.routes.ids.data && !p.routes.members ? p.tokens * p.routes.used : 0;
    auto take = [&](size_t bytes) { return (next += round_up(bytes, PIECE)) - round_up(bytes, PIECE); };
    uint32_t own_rows = plan.prepares ? p.input.count : 0;
    plan.input_at = take(own_rows * plan.input_pitch);
    plan.squares_at = take(own_rows * divide_up(p.input.width, CHUNK) * sizeof(float));
    plan.columns_at = take(p.tokens * (p.kind == SUMMED ? p.routes.used : 1) * sizeof(column));
    plan.members_at = take(pairs * sizeof(member));
    plan.shares_at = take(pairs * sizeof(share));
    plan.grouping_at = take(grouping_words(pairs) * sizeof(int32_t));
    plan.warps_at = next;
}

/* Returns how many warps a block has: enough in all to fill every SM, and evenly loaded. */
static uint32_t plan_warps(const cuda_device &device, const product &p, uint32_t rows, size_t blocks,
                           thin_plan &plan) {
    uint32_t matrices = p.kind == GATED ? 2 : p.kind == SUMMED ? larger(p.routes.share_count, 1) : 1;
    uint32_t items = matrices * divide_up(p.input.width, CHUNK), table_bytes = 0;
    for (const strip_layout &l : plan.layouts) {
        table_bytes = larger(table_bytes, l.table_bytes);
        plan.strip_bytes = larger(plan.strip_bytes, l.bytes());
    }
    plan.table_at = (p.kind == GATED ? 2 : 1) * p.tokens * rows * sizeof(float);
    plan.strips_at = plan.table_at + table_bytes;
    uint32_t fitting = (device.shared_limit - plan.warps_at) / (plan.strips_at + STAGES * plan.strip_bytes);
    uint32_t wanted = larger(MOST_WARPS / divide_up(blocks, device.processors), FEWEST_WARPS);
    uint32_t rounds = divide_up(items, smaller(wanted, fitting));
    plan.warp_bytes = plan.strips_at + smaller(rounds, STAGES) * plan.strip_bytes;
    return divide_up(items, rounds);
}

void multiply_thin(cuda_device &device, const product &given) {
    product p = given;
    bool floats = is_float_format(p.parts[0].weight.format);
    uint32_t rows = floats ? float_engine::ROWS : strip_engine::ROWS;
    dim3 grid(count_slabs(p, rows), p.routes.ids.data && p.kind != SUMMED ? p.routes.share_count : 1);
    size_t blocks = (size_t)grid.x * grid.y;
    size_t row_bytes = floats ? round_up(p.input.width, 4) * sizeof(float) : packed_bytes(p.input.width);
    thin_plan plan = {};
    plan.counter = device.counters;
    plan.prepares = blocks_should_prepare(device, p.input, row_bytes, blocks);
    /* The padding puts the tokens in different banks. */
    plan.input_pitch = plan.prepares ? round_up(row_bytes, 128) + 32 : 0;
    if (!plan.prepares) {
        prepare_input(device, p.input);
        if (p.input.norm)
            p.input.x = {p.input.normalised.data, p.input.normalised.stride};
    }
    for (uint32_t i = 0; i < p.count; i++)
        plan.layouts[i] = layout_of_part(p, i, CHUNK);
    plan_common_memory(p, plan);
    uint32_t warps = plan_warps(device, p, rows, blocks, plan);
    launch(device, "thin_product", floats ? thin_product<float_engine> : thin_product<strip_engine>,
           {grid, warps * WARP, plan.warps_at + warps * plan.warp_bytes}, p, plan);
}
