/* Flash attention on tensor cores. A block takes a tile of rows through a part of their context, reading its
 * KV head once. The last block of a tile to finish merges the parts, in a fixed order. */
#ifndef SLUICE_CUDA_ATTENTION_FLASH_CUH
#define SLUICE_CUDA_ATTENTION_FLASH_CUH

#include "attention_tiles.cuh"

/* Finite, so that the difference of two peaks is never NaN. */
constexpr float NO_PEAK = -1e30f;

/* A softmax under way: the largest score, and the sum of 2^(score - peak). */
struct alignas(8) softmax {
    float peak, total;
};

/* Adds another part. The sums of the two must be multiplied by the x and y of the result. */
DEVICE_FN float2 absorb(softmax &into, softmax other) {
    float peak = fmaxf(into.peak, other.peak);
    float2 factors = {fast_exp2(into.peak - peak), fast_exp2(other.peak - peak)};
    into = {peak, into.total * factors.x + other.total * factors.y};
    return factors;
}

/* What turns a row's sums into its output. */
DEVICE_FN float final_factor(const attention_work &w, softmax state, int head) {
    float factor = w.sinks ? absorb(state, {w.sinks[head] * LOG2_E, 1}).x : 1;
    return factor / state.total;
}

/* A lane's share of 16 rows, laid out as a product's result: it has part of a row in each `half`. Totals are
 * of the lane's own columns until the end. */
template <int SIZE> struct row_tile {
    float sums[SIZE / 8][4];
    softmax state[2];
};

template <typename S> DEVICE_FN int first_row_of_warp() {
    return warp_index() / S::KEY_WARPS * S::WARP_TILES * 16;
}

template <typename S> DEVICE_FN int row_of_lane(int tile, int half) {
    return first_row_of_warp<S>() + tile * 16 + half * 8 + lane_index() / 4;
}

template <typename S> using score_tiles = float[S::WARP_TILES][S::WARP_KEYS / 8][4];
template <typename S> using row_tiles = row_tile<S::SIZE>[S::WARP_TILES];

template <typename S> DEVICE_FN void score(const char *queries, const char *keys, score_tiles<S> &scores) {
    int lane = lane_index();
    queries += (first_row_of_warp<S>() + lane % 16) * S::ROW_BYTES + lane / 16 * 16;
    keys += (lane / 16 * 8 + lane % 8) * S::ROW_BYTES + lane / 8 % 2 * 16;
    UNROLL
    for (int offset = 0; offset < S::SIZE * 2; offset += 32) {
        uint32_t q[S::WARP_TILES][4], k[4];
        UNROLL
        for (int tile = 0; tile < S::WARP_TILES; tile++)
            load_matrices(q[tile], queries + tile * 16 * S::ROW_BYTES + offset);
        UNROLL
        for (int n = 0; n < S::WARP_KEYS / 8; n += 2) {
            load_matrices(k, keys + n * 8 * S::ROW_BYTES + offset);
            UNROLL
            for (int tile = 0; tile < S::WARP_TILES; tile++) {
                mma_f16(scores[tile][n], q[tile], k[0], k[1]);
                mma_f16(scores[tile][n + 1], q[tile], k[2], k[3]);
            }
        }
    }
}

template <typename S>
DEVICE_FN void mask(const attention_work &w, const attention_place &at, int first_key,
                    score_tiles<S> &scores) {
    UNROLL
    for (int r = 0; r < 2 * S::WARP_TILES; r++) {
        int position = at.span.position + (at.first_row + row_of_lane<S>(r / 2, r % 2)) / w.tiles.token_rows;
        int distance = position - first_key - lane_index() % 4 * 2;
        UNROLL
        for (int i = 0; i < S::WARP_KEYS / 4; i++)
            if ((unsigned)(distance - i / 2 * 8 - i % 2) >= (unsigned)w.window)
                scores[r / 2][i / 2][r % 2 * 2 + i % 2] = -INFINITY;
    }
}

/* Turns scores into weights, and scales the earlier sums to the new peaks. */
template <int SIZE, int COLUMNS>
DEVICE_FN void weigh(row_tile<SIZE> &tile, float (&scores)[COLUMNS][4], float scale) {
    float kept[2];
    UNROLL
    for (int half = 0; half < 2; half++) {
        softmax &state = tile.state[half];
        float top = -INFINITY;
        UNROLL
        for (int n = 0; n < COLUMNS; n++)
            top = fmaxf(top, fmaxf(scores[n][2 * half], scores[n][2 * half + 1]));
        float peak = fmaxf(state.peak, warp_max<4>(top) * scale);
        kept[half] = fast_exp2(state.peak - peak);
        state = {peak, state.total * kept[half]};
        UNROLL
        for (int i = 0; i < 2 * COLUMNS; i++) {
            float &weight = scores[i / 2][2 * half + i % 2];
            weight = fast_exp2(weight * scale - peak);
            state.total += weight;
        }
    }
    /* Deep in a context, peaks seldom move. */
    if (!warp_ballot(kept[0] != 1 || kept[1] != 1))
        return;
    UNROLL
    for (int i = 0; i < SIZE / 2; i++)
        tile.sums[i / 4][i % 4] *= kept[i % 4 / 2];
}

template <typename S>
DEVICE_FN void gather(const char *values, const score_tiles<S> &weights, row_tiles<S> &tiles) {
    values += lane_index() % 16 * S::ROW_BYTES + lane_index() / 16 * 16;
    UNROLL
    for (int n = 0; n < S::WARP_KEYS / 8; n += 2) {
        uint32_t p[S::WARP_TILES][4], v[4];
        UNROLL
        for (int i = 0; i < 4 * S::WARP_TILES; i++) {
            const float(&four)[4] = weights[i / 4][n + i % 4 / 2];
            p[i / 4][i % 4] = half2_from_floats(four[i % 2 * 2], four[i % 2 * 2 + 1]);
        }
        UNROLL
        for (int column = 0; column < S::SIZE / 8; column += 2) {
            load_matrices_transposed(v, values + n * 8 * S::ROW_BYTES + column * 16);
            UNROLL
            for (int tile = 0; tile < S::WARP_TILES; tile++) {
                mma_f16(tiles[tile].sums[column], p[tile], v[0], v[1]);
                mma_f16(tiles[tile].sums[column + 1], p[tile], v[2], v[3]);
            }
        }
    }
}

/* A warp's share of one step. */
template <typename S>
DEVICE_FN void attend_step(const attention_work &w, const attention_place &at, int first, const char *keys,
                           const char *values, row_tiles<S> &tiles) {
    int skipped = warp_index() % S::KEY_WARPS * S::WARP_KEYS;
    first += skipped;
    if (first_row_of_warp<S>() >= at.row_count || first >= at.end)
        return;
    score_tiles<S> scores = {};
    score<S>(shared_memory<char>(), keys + skipped * S::ROW_BYTES, scores);
    /* No row of the tile is further than ROWS before its last. */
    if (first + S::WARP_KEYS > at.end - S::ROWS || at.end - first > w.window)
        mask<S>(w, at, first, scores);
    UNROLL
    for (int tile = 0; tile < S::WARP_TILES; tile++)
        weigh(tiles[tile], scores[tile], w.scale);
    gather<S>(values + skipped * S::ROW_BYTES, scores, tiles);
}

/* Takes the rows through the positions from `first`, a multiple of KEYS, to `end`. */
template <typename S>
DEVICE_FN void attend_part(const attention_work &w, const attention_place &at, int first, int end,
                           row_tiles<S> &tiles) {
    char *keys = shared_memory<char>() + S::QUERY_BYTES,
         *values = keys + S::cache_bytes(w.keys.quantised, w.stages);
    auto start = [&](int position, int stage) {
        if (position < end) {
            int page = w.pages[at.span.sequence][position / SLUICE_PAGE_TOKENS];
            start_step<S>(w, at, w.keys, page, position, keys, stage);
            start_step<S>(w, at, w.values, page, position, values, stage);
        }
        commit_copies();
    };
    start(first, 0);
    start(w.stages == 2 ? first + S::KEYS : end, 1);
    load_queries<S>(w, at, shared_memory<char>());
    for (int stage = 0; first < end; first += S::KEYS, stage ^= w.stages - 1) {
        await_copies<1>();
        sync_block();
        if (w.keys.quantised)
            unpack_step<S>(w, at, w.keys, first, keys, stage);
        if (w.values.quantised)
            unpack_step<S>(w, at, w.values, first, values, stage);
        if (w.keys.quantised || w.values.quantised)
            sync_block();
        attend_step<S>(w, at, first, keys + (w.keys.quantised ? 0 : stage * S::TILE_BYTES),
                       values + (w.values.quantised ? 0 : stage * S::TILE_BYTES), tiles);
        sync_block();
        start(first + w.stages * S::KEYS, stage);
        if (w.stages == 1)
            commit_copies();
    }
}

/* Adds what the other warps found among their keys to the first warp's tile. */
template <typename S> DEVICE_FN void merge_warps(row_tile<S::SIZE> &tile) {
    constexpr int FLOATS = S::SIZE / 2 + 4;
    static_assert((S::KEY_WARPS - 1) * FLOATS * WARP * sizeof(float) <= 2 * S::TILE_BYTES);
    auto room = [](int warp, int i) -> float & {
        return shared_memory<float>()[((warp - 1) * FLOATS + i) * WARP + lane_index()];
    };
    if (int warp = warp_index()) {
        UNROLL
        for (int half = 0; half < 2; half++)
            room(warp, half) = tile.state[half].peak, room(warp, 2 + half) = tile.state[half].total;
        UNROLL
        for (int i = 0; i < S::SIZE / 2; i++)
            room(warp, 4 + i) = tile.sums[i / 4][i % 4];
    }
    sync_block();
    for (int warp = 1; warp_index() == 0 && warp < S::KEY_WARPS; warp++) {
        float2 factors[2] = {absorb(tile.state[0], {room(warp, 0), room(warp, 2)}),
                             absorb(tile.state[1], {room(warp, 1), room(warp, 3)})};
        UNROLL
        for (int i = 0; i < S::SIZE / 2; i++) {
            float &sum = tile.sums[i / 4][i % 4];
            sum = sum * factors[i % 4 / 2].x + room(warp, 4 + i) * factors[i % 4 / 2].y;
        }
    }
}

/* To the output, or to `partial` if there is one. */
template <typename S>
DEVICE_FN void write_rows(const attention_work &w, const attention_place &at, const row_tiles<S> &tiles,
                          float *partial) {
    int column = lane_index() % 4 * 2;
    UNROLL
    for (int r = 0; r < 2 * S::WARP_TILES; r++) {
        const row_tile<S::SIZE> &tile = tiles[r / 2];
        int half = r % 2, row = row_of_lane<S>(r / 2, half), head;
        softmax state = {tile.state[half].peak, warp_sum<4>(tile.state[half].total)};
        if (row >= at.row_count)
            continue;
        float *out = head_of_row(w, at, w.out, row, &head),
              factor = partial ? 1 : final_factor(w, state, head);
        if (partial) {
            out = partial + row * S::SIZE;
            if (column == 0)
                ((softmax *)(partial + S::ROWS * S::SIZE))[row] = state;
        }
        UNROLL
        for (int i = 0; i < S::SIZE / 4; i++)
            if (i / 2 * 8 < w.size)
                out[i / 2 * 8 + column + i % 2] = tile.sums[i / 2][2 * half + i % 2] * factor;
    }
}

/* A thread takes four columns of a row, with the loads of several parts in flight. */
template <typename S>
DEVICE_FN void merge_parts(const attention_work &w, const attention_place &at, const float *partials,
                           int parts) {
    constexpr int BATCH = 8;
    for (int item = threadIdx.x, fours = w.size / 4; item < at.row_count * fours; item += S::THREADS) {
        int row = item / fours, column = item % fours * 4, head;
        softmax state = {NO_PEAK, 0};
        float4 sum = {};
        for (int first = 0; first < parts; first += BATCH) {
            float2 states[BATCH];
            float4 sums[BATCH];
            UNROLL
            for (int i = 0; i < BATCH; i++) {
                const float *partial = partials + smaller(first + i, parts - 1) * S::PARTIAL_FLOATS;
                states[i] = load_coherent((const float2 *)(partial + S::ROWS * S::SIZE) + row);
                sums[i] = load_coherent((const float4 *)(partial + row * S::SIZE + column));
            }
            UNROLL
            for (int i = 0; i < BATCH; i++) {
                float2 f = absorb(state, {first + i < parts ? states[i].x : -INFINITY, states[i].y});
                sum = {sum.x * f.x + sums[i].x * f.y, sum.y * f.x + sums[i].y * f.y,
                       sum.z * f.x + sums[i].z * f.y, sum.w * f.x + sums[i].w * f.y};
            }
        }
        float *out = head_of_row(w, at, w.out, row, &head) + column, factor = final_factor(w, state, head);
        out[0] = sum.x * factor, out[1] = sum.y * factor, out[2] = sum.z * factor, out[3] = sum.w * factor;
    }
}

/* False if the tile is spare, or its span is another launch's. */
DEVICE_FN bool find_place(const attention_work &w, int tile, attention_place &at) {
    at.first_row = find_tile(w.tiles, tile, &at.span);
    int group = w.tiles.token_rows, span_rows = at.span.count * group;
    at.row_count = smaller(span_rows - at.first_row, w.tiles.tile_rows);
    at.kv_head = blockIdx.z;
    at.begin = larger(at.span.position + at.first_row / group + 1 - w.window, 0);
    at.end = at.span.position + (at.first_row + at.row_count - 1) / group + 1;
    return at.row_count > 0 && span_rows >= w.least_rows && span_rows <= w.most_rows;
}

/* The grid is tiles by parts by KV heads. The last tiles see the most keys, so they start first. */
template <typename S> KERNEL(S::THREADS, 1) flash_attention(const __grid_constant__ attention_work w) {
    await_earlier_kernels();
    attention_place at;
    if (!find_place(w, gridDim.x - 1 - blockIdx.x, at))
        return;
    int origin = at.begin / S::KEYS * S::KEYS;
    int part_keys = round_up(larger(divide_up(at.end - origin, gridDim.y), S::PART_KEYS), S::KEYS);
    int parts = divide_up(at.end - origin, part_keys), first = origin + blockIdx.y * part_keys;
    if (first >= at.end)
        return;
    row_tiles<S> tiles = {};
    UNROLL
    for (int r = 0; r < 2 * S::WARP_TILES; r++)
        tiles[r / 2].state[r % 2].peak = NO_PEAK;
    attend_part<S>(w, at, first, smaller(first + part_keys, at.end), tiles);
    if constexpr (S::KEY_WARPS > 1)
        merge_warps<S>(tiles[0]);
    size_t slot = blockIdx.z * gridDim.x + blockIdx.x;
    float *partials = parts > 1 ? w.partials + slot * gridDim.y * S::PARTIAL_FLOATS : nullptr;
    if (warp_index() % S::KEY_WARPS == 0)
        write_rows<S>(w, at, tiles, partials ? partials + blockIdx.y * S::PARTIAL_FLOATS : nullptr);
    if (partials && last_block_to_arrive(w.counters + slot, parts, shared_memory<uint32_t>()))
        merge_parts<S>(w, at, partials, parts);
}

#endif
