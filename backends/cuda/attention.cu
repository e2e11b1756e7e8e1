/* The attention op: which kernel takes which spans, and in how many parts their contexts are cut. Spans of a
 * token or two go to narrow blocks, whose warps share the rows and divide the keys. Longer ones go to wide
 * blocks, whose warps share the keys. Heads that fit no tile get a plain kernel. */
#include "attention_flash.cuh"
#include "ops.cuh"

enum { LARGEST_TILED_HEAD = 256, BLOCKS_PER_PROCESSOR = 2, MOST_PARTS = 32, PLAIN_WARPS = 4 };
/* Sequences that decode together differ in depth, and the deepest must not be left to a few blocks. */
enum { LEAST_PARTS_OF_SEVERAL = 8 };

template <int SIZE> using narrow_shape = attention_shape<SIZE, 1, 1, SIZE <= 128 ? 4 : 2, 16, 128>;
template <int SIZE>
using wide_shape = attention_shape<SIZE, 4, SIZE <= 128 ? 2 : 1, 1, SIZE <= 64 ? 64 : 32, 512>;

DEVICE_FN float cached_value(const head_cache &cache, const char *row, int i) {
    if (!cache.quantised)
        return half_to_float(((const uint16_t *)row)[i]);
    const uint8_t *block = (const uint8_t *)row + i / Q8_CODES * Q8_BYTES;
    return half_to_float((uint16_t)(block[0] | block[1] << 8)) *
           (float)(int8_t)block[Q8_SCALE_BYTES + i % Q8_CODES];
}

/* A warp for each row, a key at a time. */
KERNEL(PLAIN_WARPS *WARP) plain_attention(const __grid_constant__ attention_work w) {
    await_earlier_kernels();
    attention_place at;
    if (!find_place(w, blockIdx.x, at) || warp_index() >= at.row_count)
        return;
    int head, own = at.span.position + (at.first_row + warp_index()) / w.tiles.token_rows;
    const float *query = head_of_row(w, at, w.q, warp_index(), &head);
    float *sums = shared_memory<float>() + warp_index() * w.size;
    for (int i = lane_index(); i < w.size; i += WARP)
        sums[i] = 0;
    softmax state = {NO_PEAK, 0};
    for (int position = larger(own + 1 - w.window, 0); position <= own; position++) {
        int page = w.pages[at.span.sequence][position / SLUICE_PAGE_TOKENS],
            token = position % SLUICE_PAGE_TOKENS;
        const char *key = w.keys.row(page, at.kv_head, token), *value = w.values.row(page, at.kv_head, token);
        float product = 0;
        for (int i = lane_index(); i < w.size; i += WARP)
            product += query[i] * cached_value(w.keys, key, i);
        float2 factors = absorb(state, {warp_sum(product) * w.scale, 1});
        for (int i = lane_index(); i < w.size; i += WARP)
            sums[i] = sums[i] * factors.x + cached_value(w.values, value, i) * factors.y;
    }
    float *out = head_of_row(w, at, w.out, warp_index(), &head), factor = final_factor(w, state, head);
    for (int i = lane_index(); i < w.size; i += WARP)
        out[i] = sums[i] * factor;
}

/* What the shapes say of a batch. */
struct attention_counts {
    int size, kv_heads, group, tokens, spans;
    int narrow_rows;  /* the most of a span for narrow blocks */
    int longest_rows; /* the most that a span can have */
};

static attention_counts count_batch(const sluice_attention_op &op) {
    int size = (int)op.k_cache.shape[0], kv_heads = heads_of(op.k_cache),
        group = (int)op.q.shape[0] / size / kv_heads;
    int tokens = (int)op.q.shape[1], spans = (int)op.spans.shape[1];
    return {size, kv_heads, group, tokens, spans, round_up(group, 16), (tokens - spans + 1) * group};
}

template <typename S> static size_t shared_bytes(const attention_work &w, int stages) {
    return S::QUERY_BYTES + S::cache_bytes(w.keys.quantised, stages) +
           S::cache_bytes(w.values.quantised, stages);
}

/* Enough parts to fill the GPU from `busy` tiles, if the longest context has the keys for them. */
template <typename S>
static int parts_wanted(const cuda_device &device, const sluice_attention_op &op, int busy, int least) {
    uint64_t context = smaller((uint64_t)op.pages.shape[0] * SLUICE_PAGE_TOKENS,
                               op.window ? op.window + (uint64_t)S::ROWS : UINT64_MAX);
    int parts = larger(BLOCKS_PER_PROCESSOR * device.processors / heads_of(op.k_cache) / busy, least);
    return (int)smaller(divide_up(context, S::PART_KEYS), smaller(parts, MOST_PARTS));
}

static int least_narrow_parts(const attention_counts &n) {
    return n.spans > 1 ? LEAST_PARTS_OF_SEVERAL : 1;
}

template <typename S>
static void launch_flash(cuda_device &device, const char *name, const sluice_op &op, attention_work w,
                         int parts) {
    int kv_heads = heads_of(op.attention.k_cache);
    uint64_t slots = (uint64_t)w.tiles.count * kv_heads,
             scratch_floats = (uint64_t)op.scratch.shape[0] * op.scratch.shape[1];
    parts = slots > DEVICE_COUNTERS
                ? 1
                : (int)larger(smaller(scratch_floats / slots / S::PARTIAL_FLOATS, parts), 1);
    w.stages = shared_bytes<S>(w, 2) <= device.shared_limit ? 2 : 1;
    launch(device, name, flash_attention<S>,
           {dim3(w.tiles.count, parts, kv_heads), S::THREADS, shared_bytes<S>(w, w.stages)}, w);
}

template <int SIZE> static void run_flash(cuda_device &device, const sluice_op &any, attention_work w) {
    using narrow = narrow_shape<SIZE>;
    using wide = wide_shape<SIZE>;
    const sluice_attention_op &op = any.attention;
    attention_counts n = count_batch(op);
    bool has_wide = n.longest_rows > n.narrow_rows && shared_bytes<wide>(w, 1) <= device.shared_limit;
    if (!has_wide || n.spans > 1) {
        w.most_rows = has_wide ? n.narrow_rows : n.longest_rows;
        w.tiles = tile_spans(op.spans, n.tokens, n.group, narrow::ROWS,
                             w.most_rows <= n.narrow_rows ? n.narrow_rows : 0);
        launch_flash<narrow>(device, "narrow attention", any, w,
                             parts_wanted<narrow>(device, op, w.tiles.count, least_narrow_parts(n)));
    }
    if (has_wide) {
        w.least_rows = n.narrow_rows + 1, w.most_rows = n.longest_rows;
        w.tiles = tile_spans(op.spans, n.tokens, n.group, wide::ROWS);
        launch_flash<wide>(device, "wide attention", any, w,
                           parts_wanted<wide>(device, op, divide_up(n.longest_rows, wide::ROWS), 1));
    }
}

/* Any amount is correct, since a launch cuts no more parts than its scratch holds. */
template <int SIZE> static uint64_t scratch_floats(const cuda_device &device, const attention_counts &n) {
    uint64_t filling = BLOCKS_PER_PROCESSOR * device.processors;
    uint64_t narrow_slots = smaller((uint64_t)n.spans * n.kv_heads * (n.narrow_rows / 16), DEVICE_COUNTERS);
    return larger(larger(narrow_slots * least_narrow_parts(n), filling) * narrow_shape<SIZE>::PARTIAL_FLOATS,
                  n.tokens * n.group > n.narrow_rows ? filling * wide_shape<SIZE>::PARTIAL_FLOATS : 0);
}

bool supports_attention(cuda_device &device, const sluice_op &any, uint64_t &scratch_bytes,
                        sluice_fault *why_not) {
    const sluice_attention_op &op = any.attention;
    if (!supports_caches(op.k_cache, op.v_cache, why_not) || !supports_heads(heads_of(op.k_cache), why_not))
        return false;
    if ((uint64_t)op.q.shape[0] / op.k_cache.shape[0] * op.q.shape[1] > INT32_MAX / 2)
        return refuse(why_not, "the batch has too many queries");
    attention_counts n = count_batch(op);
    scratch_bytes = sizeof(float) * (n.size <= 64    ? scratch_floats<64>
                                     : n.size <= 128 ? scratch_floats<128>
                                                     : scratch_floats<256>)(device, n);
    return true;
}

/* Tiles are copied in aligned pieces of 16 bytes: F16 row by row, and Q8_0 16 or more rows at once. */
static bool fits_tiles(const sluice_tensor &cache) {
    uint32_t size = cache.shape[0];
    bool rows_fit = cache.format == SLUICE_Q8_0 ? cache.stride[0] == size / Q8_CODES * Q8_BYTES
                                                : cache.stride[0] % 16 == 0;
    return size <= LARGEST_TILED_HEAD && size % 8 == 0 && rows_fit &&
           ((uintptr_t)address_of(cache) | cache.stride[1]) % 16 == 0;
}

void run_attention(cuda_device &device, const sluice_op &any) {
    const sluice_attention_op &op = any.attention;
    attention_counts n = count_batch(op);
    attention_work w = {tile_spans(op.spans, n.tokens, n.group, PLAIN_WARPS),
                        rows_of<const float>(op.q),
                        rows_of(op.out),
                        rows_of<const int32_t>(op.pages),
                        cache_of(op.k_cache),
                        cache_of(op.v_cache),
                        address_of<const float>(op.sinks),
                        n.size,
                        op.scale * LOG2_E,
                        op.window ? (int)smaller(op.window, INT32_MAX) : INT32_MAX,
                        0,
                        n.longest_rows,
                        1,
                        address_of<float>(any.scratch),
                        device.counters};
    if (fits_tiles(op.k_cache) && fits_tiles(op.v_cache))
        return (n.size <= 64    ? run_flash<64>
                : n.size <= 128 ? run_flash<128>
                                : run_flash<256>)(device, any, w);
    launch(device, "plain attention", plain_attention,
           {dim3(w.tiles.count, 1, n.kv_heads), PLAIN_WARPS * WARP, PLAIN_WARPS * n.size * sizeof(float)}, w);
}
