/* Products of block formats with many tokens, on the tensor cores.
 *
 * A block takes one share of up to 128 tokens, and each of its warps two strips: 32 rows of one matrix, or 16
 * of the gate and the same of the up projection. Weights are thus unpacked once, straight into the registers
 * of the warp that needs them. Strips and segments of activations arrive while the ones before are used. */
#include "products/strips.cuh"
#include "products/sums.cuh"

enum : uint32_t { MOST_WARPS = 8, USUAL_WARPS = 4, STRIPS = 2, OCTETS = MOST_TILE_TOKENS / 8 };

/* Shared memory starts with each token's row in the input and in the output. Two stages of activations
 * follow: eight rows of steps and sums, padded against bank conflicts, and then each token's codes, with its
 * groups permuted for the same reason. Last come each warp's tables and two stages of strips. */
enum : uint32_t {
    STAGES_AT = 2 * MOST_TILE_TOKENS * sizeof(uint32_t),
    STEPS_PITCH = (MOST_TILE_TOKENS + 4) * sizeof(float),
    CODES_AT = 8 * STEPS_PITCH
};

SHARED_FN uint32_t stage_bytes(uint32_t tile_tokens) {
    return CODES_AT + tile_tokens * SEGMENT;
}

SHARED_FN uint32_t warp_bytes(const strip_layout &l) {
    return STRIPS * (l.table_bytes + 2 * l.bytes());
}

/* Of a gated block's hidden values, which in the end take the place of the stages. */
SHARED_FN uint32_t hidden_pitch(uint32_t warps) {
    return warps * STRIP_ROWS + 4;
}

SHARED_FN uint32_t slab_rows(const product &p, uint32_t warps) {
    return p.kind == GATED ? warps * STRIP_ROWS : warps * STRIP_ROWS * STRIPS;
}

static_assert(FEWEST_SLAB_ROWS == 2 * STRIPS * STRIP_ROWS, "a block has at least two warps");

struct tile_plan {
    strip_layout layouts[SLUICE_MAX_PROJECTIONS];
    uint32_t tile_tokens, slabs;
};

/* For each octet of tokens and each strip, as mma lays out its results. */
typedef float tile_sums[OCTETS][STRIPS][4];

struct tile {
    const product &p;
    strip_layout layout;
    share tokens;
    uint32_t part_index, slab_row, stage_size;

    __device__ const part &part_of(uint32_t strip) const {
        return p.parts[p.kind == GATED ? strip : part_index];
    }
    __device__ uint32_t first_row(uint32_t strip) const {
        return slab_row + (p.kind == GATED ? warp_index() : warp_index() * STRIPS + strip) * STRIP_ROWS;
    }
    /* Of sums[octet][strip][i]. */
    __device__ uint32_t row(uint32_t strip, uint32_t i) const {
        return first_row(strip) + lane_index() / 4 + i / 2 * 8;
    }
    DEVICE_FN uint32_t column(uint32_t octet, uint32_t i) {
        return octet * 8 + lane_index() % 4 * 2 + i % 2;
    }
    __device__ strip strip_at(uint32_t strip) const {
        return strip_of(part_of(strip).weight, tokens.matrix, first_row(strip));
    }
    __device__ uint32_t stage_at(uint32_t segment) const {
        return STAGES_AT + segment % 2 * stage_size;
    }
    __device__ uint32_t table_at(uint32_t strip) const {
        return STAGES_AT + 2 * stage_size + warp_index() * warp_bytes(layout) + strip * layout.table_bytes;
    }
    __device__ uint32_t copied_at(uint32_t span, uint32_t strip) const {
        return table_at(STRIPS) + (span % 2 * STRIPS + strip) * layout.bytes();
    }
    DEVICE_FN uint32_t *input_rows() {
        return shared_memory<uint32_t>();
    }
    DEVICE_FN uint32_t *output_rows() {
        return shared_memory<uint32_t>() + MOST_TILE_TOKENS;
    }
};

/* Columns past the share's end repeat its last token. */
DEVICE_FN void find_rows(const tile &t) {
    for (uint32_t column = threadIdx.x; column < MOST_TILE_TOKENS; column += blockDim.x) {
        member m = member_at(t.p.routes.members, t.tokens, column);
        t.input_rows()[column] = t.p.input.by_pair ? m.pair : m.token;
        t.output_rows()[column] = m.pair;
    }
    sync_block();
}

/* Eight lanes take a token. Columns past the share's end keep what they held, and their sums are dropped. */
DEVICE_FN void request_segment(const tile &t, uint32_t segment) {
    const uint32_t piece = threadIdx.x % 8, first = threadIdx.x / 8, step = blockDim.x / 8;
    const uint8_t *start = t.p.input.packed.data + (segment * SEGMENT_BYTES + piece * PIECE);
    uint8_t *codes = shared_at(t.stage_at(segment) + CODES_AT + (piece ^ first % 4 * 2) * PIECE);
    uint8_t *steps = shared_at(t.stage_at(segment) + piece * STEPS_PITCH);
    NO_UNROLL
    for (uint32_t batch = first; batch < t.tokens.count; batch += 4 * step) {
        uint32_t input_rows[4];
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            input_rows[i] = t.input_rows()[batch + i * step];
        UNROLL
        for (uint32_t i = 0, column = batch; i < 4; i++, column += step) {
            const uint8_t *from = start + (size_t)input_rows[i] * (uint32_t)t.p.input.packed.stride;
            copy_async_if(column < t.tokens.count, codes + column * SEGMENT, from);
            copy_async_if<4>(column < t.tokens.count, steps + column * sizeof(float),
                             from + (SEGMENT - piece * (PIECE - 4)));
        }
    }
}

/* Unrolled for busy formats only, to keep the kernel small. */
template <typename Family, typename Visitor> DEVICE_FN void each_strip(Visitor visit) {
    if constexpr (Family::SINGLE) {
        visit(0), visit(1);
    } else {
        NO_UNROLL
        for (uint32_t strip = 0; strip < STRIPS; strip++)
            visit(strip);
    }
}

template <typename Family> DEVICE_FN void request_span(const tile &t, uint32_t span) {
    each_strip<Family>([&](uint32_t strip) {
        copy_strip<Family::span_bytes(SEGMENT)>(t.strip_at(strip), t.layout, span, t.p.input.width,
                                                t.copied_at(span, strip));
    });
}

DEVICE_FN void add_biases(const tile &t, tile_sums &sums) {
    UNROLL
    for (uint32_t i = 0; i < STRIPS * 4; i++) {
        const part &of = t.part_of(i / 4);
        float bias =
            of.bias.data ? of.bias[t.tokens.matrix][smaller(t.row(i / 4, i % 4), of.weight.rows - 1)] : 0;
        UNROLL
        for (uint32_t octet = 0; octet < OCTETS; octet++)
            sums[octet][i / 4][i % 4] += bias;
    }
}

/* Calls `visit` with each octet that has tokens, rounded up to a multiple of STEP octets. Within each RUN,
 * every count has straight code of its own, in which the compiler can overlap the octets' loads, products and
 * sums. */
template <uint32_t RUN, uint32_t STEP, uint32_t COUNT = RUN, typename Visitor>
DEVICE_FN void each_octet_of_run(uint32_t first, uint32_t tokens, Visitor visit) {
    if (tokens > (first + COUNT - STEP) * 8) {
        UNROLL
        for (uint32_t octet = 0; octet < COUNT; octet++)
            visit(first + octet);
    } else if constexpr (COUNT > STEP) {
        each_octet_of_run<RUN, STEP, COUNT - STEP>(first, tokens, visit);
    }
}

template <typename Family, typename Visitor> DEVICE_FN void each_octet(uint32_t tokens, Visitor visit) {
    constexpr uint32_t RUN = (Family::SINGLE ? 8 : 4) >> Family::HALVES, STEP = Family::SINGLE ? 2 : RUN;
    UNROLL
    for (uint32_t first = 0; first < OCTETS; first += RUN)
        each_octet_of_run<RUN, STEP>(first, tokens, visit);
}

/* `group` counts within the span. */
template <typename Family>
DEVICE_FN void multiply_group(const tile &t, const origins &start, const uint32_t (&rows)[STRIPS][2],
                              uint32_t stage, uint32_t group, tile_sums &sums) {
    const uint32_t g = threadIdx.x % WARP / 4, mine = threadIdx.x % 4 * 8;
    const uint2 *tokens =
        (const uint2 *)shared_at(stage + CODES_AT + g * SEGMENT + (group ^ g) % 4 * GROUP + mine);
    const float2 *steps = (const float2 *)shared_at(stage + group % 4 * 2 * STEPS_PITCH + mine);
    const fragment<Family> upper(start, t.layout, rows[0], t.table_at(0), group),
        lower(start, t.layout, rows[1], t.table_at(1), group);
    each_octet<Family>(t.tokens.count, [&](uint32_t octet) {
        uint2 x = tokens[octet * 8 * SEGMENT / sizeof(uint2)];
        float2 totals = steps[STEPS_PITCH / sizeof(float2) + octet * 4];
        upper.multiply(sums[octet][0], x, steps[octet * 4], totals);
        lower.multiply(sums[octet][1], x, steps[octet * 4], totals);
    });
}

template <typename Family>
DEVICE_FN void prepare_span(const tile &t, uint32_t span, uint32_t (&rows)[STRIPS][2]) {
    each_strip<Family>([&](uint32_t strip) {
        tabulate<Family, SEGMENT>(t.strip_at(strip), t.layout, span, t.p.input.width,
                                  t.copied_at(span, strip), t.table_at(strip));
    });
    UNROLL
    for (uint32_t i = 0; i < STRIPS * 2; i++)
        rows[i / 2][i % 2] = copied_row(t.strip_at(i / 2), t.layout, span, t.copied_at(span, i / 2),
                                        lane_index() / 4 + i % 2 * 8);
    sync_warp();
}

/* Each segment commits two groups of copies, so that a span may stay under way for both of the one before. */
template <typename Family> DEVICE_FN void multiply_segments(tile t, tile_sums &sums) {
    t.layout = known_layout<Family>(t.layout, SEGMENT);
    const uint32_t width = t.p.input.width, long_spans = t.layout.span / CHUNK;
    const origins start;
    uint32_t rows[STRIPS][2] = {};
    for (uint32_t segment = 0; segment * SEGMENT < width; segment++) {
        uint32_t span = segment >> long_spans, within = segment & long_spans;
        if (within)
            await_copies<1>();
        else
            await_copies<0>();
        sync_block();
        if ((segment + 1) * SEGMENT < width)
            request_segment(t, segment + 1);
        commit_copies();
        if (!within && (span + 1) * t.layout.span < width)
            request_span<Family>(t, span + 1);
        commit_copies();
        if (!within)
            prepare_span<Family>(t, span, rows);
        uint32_t end = within * 4 + smaller(width - segment * SEGMENT, SEGMENT) / GROUP;
        NO_UNROLL
        for (uint32_t group = within * 4; group < end; group++)
            multiply_group<Family>(t, start, rows, t.stage_at(segment), group, sums);
    }
}

/* Calls `visit` with each sum whose row exists, with its row and its column. */
template <typename Visitor> DEVICE_FN void each_sum(const tile &t, tile_sums &sums, Visitor visit) {
    const uint32_t first = t.row(0, 0), end = t.part_of(0).weight.rows;
    UNROLL
    for (uint32_t i = 0; i < OCTETS * 2; i++) {
        uint32_t column = t.column(i / 2, i % 2), pair = t.output_rows()[column];
        UNROLL
        for (uint32_t eighth = 0; eighth < 4; eighth++)
            if (column < t.tokens.count && first + 8 * eighth < end)
                visit(sums[i / 2][eighth / 2][eighth % 2 * 2 + i % 2], pair, 8 * eighth);
    }
}

/* All of the residual is read before anything is written, so that the loads need not wait for each other. */
DEVICE_FN void write_plain(const tile &t, tile_sums &sums) {
    const part &of = t.part_of(0);
    const rows<const float> residual = of.residual;
    const rows<float> out = of.out;
    const uint32_t first = t.row(0, 0);
    if (residual.data)
        each_sum(t, sums,
                 [&](float &sum, uint32_t pair, uint32_t row) { sum += (residual[pair] + first)[row]; });
    each_sum(t, sums, [&](float sum, uint32_t pair, uint32_t row) { (out[pair] + first)[row] = sum; });
}

/* The last block to store a row for a token adds up all that token's rows, within this slab. */
DEVICE_FN void sum_finished_tokens(const product &p, uint32_t count, uint32_t slab, uint32_t slab_row) {
    constexpr uint32_t UNFINISHED = ~0u;
    uint32_t *finished = tile::input_rows();
    __threadfence();
    sync_block();
    for (uint32_t column = threadIdx.x; column < count; column += blockDim.x) {
        uint32_t token = tile::output_rows()[column] / p.routes.used;
        finished[column] = atomicAdd(&p.then_sum.pending[token][slab], ~0u) == 1 ? token : UNFINISHED;
    }
    __threadfence();
    sync_block();
    const uint32_t end = smaller(slab_row + slab_rows(p, blockDim.x / WARP), p.then_sum.width);
    for (uint32_t column = warp_index(); column < count; column += blockDim.x / WARP)
        for (uint32_t first = slab_row + lane_index() * 4; finished[column] != UNFINISHED && first < end;
             first += WARP * 4)
            sum_places(p.routes, p.then_sum, finished[column], first);
}

/* A group of hidden values is spread over two warps, so they meet in shared memory to be packed. */
DEVICE_FN void write_gated(const tile &t, const tile_sums &sums) {
    const uint32_t warps = blockDim.x / WARP, groups = warps * STRIP_ROWS / GROUP;
    const rows<float> hidden = {(float *)shared_at(STAGES_AT), hidden_pitch(warps)};
    sync_block();
    UNROLL
    for (uint32_t octet = 0; octet < OCTETS; octet++) {
        if (octet * 8 >= t.tokens.count)
            break;
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            hidden[t.column(octet, i)][t.row(0, i) - t.slab_row] =
                activate(t.p.gating, sums[octet][0][i], sums[octet][1][i]);
    }
    sync_block();
    const uint32_t group = warp_index() % groups, first = t.slab_row + group * GROUP;
    for (uint32_t octet = warp_index() / groups; octet * 8 < t.tokens.count; octet += warps / groups) {
        uint32_t column = octet * 8 + lane_index() / 4;
        bool exists = column < t.tokens.count && first < t.part_of(0).weight.rows;
        float x[8];
        load_group(hidden[column], group, groups * GROUP, x);
        pack_group(x, exists ? t.p.hidden[t.output_rows()[column]] : nullptr, first / GROUP);
    }
}

/* Neighbouring blocks have the same tokens, and the next share often the same matrix, so both stay in L2. */
KERNEL(MOST_WARPS *WARP)
tile_product(const __grid_constant__ product p, const __grid_constant__ tile_plan plan) {
    await_earlier_kernels();
    share tokens = share_of_tile(p, blockIdx.x / plan.slabs, plan.tile_tokens);
    if (!tokens.count)
        return;
    uint32_t slab_row;
    uint32_t part_index = find_part(p, blockIdx.x % plan.slabs, slab_rows(p, blockDim.x / WARP), slab_row);
    const tile t = {p, plan.layouts[part_index], tokens, part_index, slab_row, stage_bytes(plan.tile_tokens)};
    request_span<any_format>(t, 0);
    find_rows(t);
    request_segment(t, 0);
    commit_copies();
    tile_sums sums = {};
    with_family(t.layout, [&](auto family) { multiply_segments<decltype(family)>(t, sums); });
    if (t.part_of(0).bias.data || t.part_of(1).bias.data)
        add_biases(t, sums);
    if (p.kind == GATED)
        write_gated(t, sums);
    else
        write_plain(t, sums);
    if (p.then_sum.pending.data)
        sum_finished_tokens(p, tokens.count, blockIdx.x % plan.slabs, slab_row);
}

static size_t shared_bytes(uint32_t tile_tokens, uint32_t warps, uint32_t bytes_per_warp) {
    return STAGES_AT + larger(2 * stage_bytes(tile_tokens) + warps * bytes_per_warp,
                              tile_tokens * hidden_pitch(warps) * sizeof(float));
}

uint32_t tile_tokens_for(const cuda_device &device, const matrix &weight) {
    if (is_float_format(weight.format))
        return FEWEST_TILE_TOKENS;
    uint32_t tokens = MOST_TILE_TOKENS, bytes = warp_bytes(layout_strips(weight, SEGMENT));
    while (tokens > FEWEST_TILE_TOKENS && shared_bytes(tokens, USUAL_WARPS, bytes) > device.shared_limit)
        tokens -= FEWEST_TILE_TOKENS;
    return tokens;
}

/* Registers allow an SM eight warps. As two blocks, one works while the other starts or ends. */
static uint32_t choose_warps(const cuda_device &device, uint32_t tile_tokens, uint32_t bytes_per_warp) {
    const size_t RESERVED_PER_BLOCK = 1024;
    if (2 * shared_bytes(tile_tokens, USUAL_WARPS, bytes_per_warp) + RESERVED_PER_BLOCK <=
        device.shared_limit)
        return USUAL_WARPS;
    uint32_t warps = MOST_WARPS;
    while (shared_bytes(tile_tokens, warps, bytes_per_warp) > device.shared_limit)
        warps -= 2;
    return warps == 6 ? USUAL_WARPS : warps;
}

void multiply_tiles(cuda_device &device, const product &p, uint32_t tile_tokens) {
    tile_plan plan = {};
    uint32_t bytes_per_warp = 0;
    for (uint32_t i = 0; i < p.count; i++) {
        plan.layouts[i] = layout_of_part(p, i, SEGMENT);
        bytes_per_warp = larger(bytes_per_warp, warp_bytes(plan.layouts[i]));
    }
    uint32_t warps = choose_warps(device, tile_tokens, bytes_per_warp);
    plan.slabs = count_slabs(p, slab_rows(p, warps));
    plan.tile_tokens = tile_tokens;
    /* A small dense product is cut finer, so that every SM has some of it. */
    while (!p.routes.shares && plan.tile_tokens > FEWEST_TILE_TOKENS &&
           4 * (size_t)plan.slabs * count_tiles(p, plan.tile_tokens) < 3 * (size_t)device.processors)
        plan.tile_tokens -= FEWEST_TILE_TOKENS;
    launch(device, "tile_product", tile_product,
           {plan.slabs * count_tiles(p, plan.tile_tokens), warps * WARP,
            shared_bytes(plan.tile_tokens, warps, bytes_per_warp)},
           p, plan);
}
