/* Flash attention's operands, and their way into shared memory as tiles of F16. */
#ifndef SLUICE_CUDA_ATTENTION_TILES_CUH
#define SLUICE_CUDA_ATTENTION_TILES_CUH

#include "cache.cuh"
#include "spans.cuh"

/* A row is one query head of one token. The rows of a span that share a KV head go token by token. */
struct attention_work {
    span_tiles tiles; /* its token_rows are the heads in a group */
    rows<const float> q;
    rows<float> out;
    rows<const int32_t> pages;
    head_cache keys, values;
    const float *sinks;
    int size;
    float scale;               /* for powers of 2 */
    int window;                /* never 0 */
    int least_rows, most_rows; /* of the spans that this launch takes */
    int stages;                /* 2 if the next keys can be loaded beside the present ones */
    float *partials;
    uint32_t *counters;
};

/* A block is ROW_WARPS by KEY_WARPS warps. Each has WARP_TILES times 16 rows, and WARP_KEYS keys of a step.
 * Heads are padded with zeros to SIZE. A part of the context has at least PART_KEYS. */
template <int SIZE_, int ROW_WARPS, int WARP_TILES_, int KEY_WARPS_, int WARP_KEYS_, int PART_KEYS_>
struct attention_shape {
    static constexpr int SIZE = SIZE_, WARP_TILES = WARP_TILES_, KEY_WARPS = KEY_WARPS_,
                         WARP_KEYS = WARP_KEYS_, PART_KEYS = PART_KEYS_;
    static constexpr int THREADS = ROW_WARPS * KEY_WARPS * WARP, ROWS = ROW_WARPS * WARP_TILES * 16,
                         KEYS = KEY_WARPS * WARP_KEYS;
    /* 16 more bytes put the eight rows of a matrix load in different banks. */
    static constexpr int ROW_BYTES = SIZE * 2 + 16, QUERY_BYTES = ROWS * ROW_BYTES,
                         TILE_BYTES = KEYS * ROW_BYTES;
    static constexpr int PACKED_BYTES = KEYS * SIZE / Q8_CODES * Q8_BYTES;
    /* A thread moves pieces of 8 values, all of one column. */
    static constexpr int PIECES = SIZE / 8, SWEEP_ROWS = THREADS / PIECES;
    /* A part's sums for each row, then each row's peak and total. */
    static constexpr int PARTIAL_FLOATS = ROWS * (SIZE + 2);

    /* F16 is copied straight into a tile for each stage. Q8_0 has one tile, and after it its packed stages.
     */
    static __host__ __device__ int cache_bytes(bool quantised, int stages) {
        return quantised ? TILE_BYTES + stages * PACKED_BYTES : stages * TILE_BYTES;
    }
};

/* What one block works on. */
struct attention_place {
    sluice_span span;
    int first_row, row_count, kv_head;
    int begin, end; /* the positions that any of its rows sees */
};

template <typename T>
DEVICE_FN T *head_of_row(const attention_work &w, const attention_place &at, rows<T> tensor, int row,
                         int *head) {
    int group = w.tiles.token_rows;
    row += at.first_row;
    *head = at.kv_head * group + row % group;
    return tensor[at.span.first + row / group] + *head * w.size;
}

template <typename S>
DEVICE_FN void load_queries(const attention_work &w, const attention_place &at, char *tile) {
    constexpr int WARPS = S::THREADS / WARP;
    UNROLL_BY(4)
    for (int row = warp_index(); row < S::ROWS; row += WARPS) {
        int head;
        const float *query = head_of_row(w, at, w.q, smaller(row, at.row_count - 1), &head);
        UNROLL
        for (int step = 0; step < S::SIZE / 2 / WARP; step++) {
            int i = 2 * (step * WARP + lane_index());
            *(uint32_t *)(tile + row * S::ROW_BYTES + 2 * i) =
                i < w.size ? half2_from_floats(saturate(query[i]), saturate(query[i + 1])) : 0;
        }
    }
}

/* Slots outside what the block sees may hold NaN, which a weight of 0 would not cancel. They become zeros. */
DEVICE_FN bool is_wanted(const attention_work &w, const attention_place &at, int position, int piece) {
    return position >= at.begin && position < at.end && piece * 8 < w.size;
}

/* Starts copying a step's keys or values, from position `first` on. */
template <typename S>
DEVICE_FN void start_step(const attention_work &w, const attention_place &at, const head_cache &cache,
                          int page, int first, char *room, int stage) {
    const char *from = cache.row(page, at.kv_head, first % SLUICE_PAGE_TOKENS);
    if (cache.quantised) {
        char *to = room + S::TILE_BYTES + stage * S::PACKED_BYTES;
        for (int offset = threadIdx.x * 16; offset < S::KEYS * (int)cache.row_stride;
             offset += S::THREADS * 16)
            copy_async(to + offset, from + offset);
        return;
    }
    int piece = threadIdx.x % S::PIECES, row = threadIdx.x / S::PIECES;
    char *to = room + stage * S::TILE_BYTES + row * S::ROW_BYTES + piece * 16;
    from += row * cache.row_stride + (piece * 8 < w.size ? piece * 16 : 0);
    UNROLL
    for (int i = 0; i < S::KEYS; i += S::SWEEP_ROWS, from += S::SWEEP_ROWS * cache.row_stride)
        copy_async(to + i * S::ROW_BYTES, from, is_wanted(w, at, first + row + i, piece));
}

/* Two signed bytes times a scale. In the low byte of the F16 0x6400, which is 1024, a unit counts 1. */
DEVICE_FN uint32_t scaled_codes(uint16_t codes, uint32_t scale) {
    const uint32_t centre = 0x64806480;
    return half2_multiply(half2_subtract(__byte_perm(codes, 0, 0x4140) ^ centre, centre), scale);
}

template <typename S>
DEVICE_FN void unpack_step(const attention_work &w, const attention_place &at, const head_cache &cache,
                           int first, char *room, int stage) {
    int piece = threadIdx.x % S::PIECES;
    const char *packed = room + S::TILE_BYTES + stage * S::PACKED_BYTES + piece / 4 * Q8_BYTES;
    UNROLL_BY(4)
    for (int row = threadIdx.x / S::PIECES; row < S::KEYS; row += S::SWEEP_ROWS) {
        uint4 halves = {};
        if (is_wanted(w, at, first + row, piece)) {
            const uint16_t *block = (const uint16_t *)(packed + row * (int)cache.row_stride),
                           *codes = block + 1 + piece % 4 * 4;
            uint32_t scale = *block * 0x10001u;
            halves = {scaled_codes(codes[0], scale), scaled_codes(codes[1], scale),
                      scaled_codes(codes[2], scale), scaled_codes(codes[3], scale)};
        }
        *(uint4 *)(room + row * S::ROW_BYTES + piece * 16) = halves;
    }
}

#endif
