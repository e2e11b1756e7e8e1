/* rope and kv_store, apart or together. A warp takes one head of one token through shared memory. */
#include "cache.cuh"
#include "ops.cuh"

enum { WARPS = 4, MOST_PARTS = 3 };

/* The queries, keys or values. */
struct head_part {
    rows<float> x;
    int heads;
    const float *norm;
    rows<const float> turns; /* absent unless they are rotated */
    int pairs;
    bool halves;
    float epsilon;
    head_cache cache; /* absent unless they are stored */
};

struct head_work {
    head_part parts[MOST_PARTS];
    rows<const int32_t> slots;
    int size;
};

DEVICE_FN void normalise(float *head, int size, const head_part &part) {
    float squares = 0;
    for (int i = lane_index(); i < size; i += WARP)
        squares += head[i] * head[i];
    float factor = rsqrtf(warp_sum(squares) / (float)size + part.epsilon);
    for (int i = lane_index(); i < size; i += WARP)
        head[i] *= factor * part.norm[i];
}

DEVICE_FN void rotate(float *head, const float *turns, const head_part &part) {
    sync_warp();
    for (int pair = lane_index(); pair < part.pairs; pair += WARP) {
        float *first = head + (part.halves ? pair : 2 * pair),
              *second = first + (part.halves ? part.pairs : 1);
        float a = *first, b = *second, cosine = turns[pair], sine = turns[part.pairs + pair];
        *first = a * cosine - b * sine;
        *second = a * sine + b * cosine;
    }
    sync_warp();
}

DEVICE_FN void store_quantised(const float *head, int size, char *block) {
    for (int i = lane_index(); i < size; i += Q8_CODES, block += Q8_BYTES) {
        float value = saturate(head[i]), scale = warp_max(fabsf(value)) / 127;
        uint16_t bits = half_from_float(scale);
        if (lane_index() < Q8_SCALE_BYTES)
            block[lane_index()] = (char)(bits >> 8 * lane_index());
        block[Q8_SCALE_BYTES + lane_index()] = (char)(bits ? __float2int_rn(value / scale) : 0);
    }
}

KERNEL(WARPS *WARP) prepare_heads(const __grid_constant__ head_work work) {
    await_earlier_kernels();
    int token = blockIdx.x, index = blockIdx.y * WARPS + warp_index(), size = work.size, which = 0;
    for (; which < MOST_PARTS && index >= work.parts[which].heads; which++)
        index -= work.parts[which].heads;
    if (which == MOST_PARTS)
        return;
    const head_part &part = work.parts[which];
    float *x = part.x[token] + index * size, *head = shared_memory<float>() + warp_index() * size;
    int slot = part.cache.data ? *work.slots[token] : 0;
    for (int i = lane_index(); i < size; i += WARP)
        head[i] = x[i];
    if (part.turns.data) {
        if (part.norm)
            normalise(head, size, part);
        rotate(head, part.turns[token], part);
        for (int i = lane_index(); i < size; i += WARP)
            x[i] = head[i];
    }
    if (!part.cache.data)
        return;
    char *row = part.cache.row(slot / SLUICE_PAGE_TOKENS, index, slot % SLUICE_PAGE_TOKENS);
    if (part.cache.quantised)
        return store_quantised(head, size, row);
    for (int i = lane_index(); i < size; i += WARP)
        ((uint16_t *)row)[i] = half_from_float(saturate(head[i]));
}

static head_part rotated(const sluice_rope_op &op) {
    return {rows_of(op.x),
            (int)(op.x.shape[0] / op.head_size),
            address_of<const float>(op.norm),
            rows_of<const float>(op.turns),
            (int)op.turns.shape[0] / 2,
            op.pairs == SLUICE_ROPE_HALVES,
            op.epsilon,
            {}};
}

static head_part stored(const sluice_tensor &x, const sluice_tensor &cache, head_part part = {}) {
    part.x = rows_of(x);
    part.heads = heads_of(cache);
    part.cache = cache_of(cache);
    return part;
}

static void launch_heads(cuda_device &device, const char *name, const head_work &work, uint32_t tokens) {
    int heads = work.parts[0].heads + work.parts[1].heads + work.parts[2].heads;
    launch(device, name, prepare_heads,
           {dim3(tokens, divide_up(heads, WARPS)), WARPS * WARP, WARPS * work.size * sizeof(float)}, work);
}

bool supports_rope(cuda_device &, const sluice_op &op, uint64_t &, sluice_fault *why_not) {
    return supports_head(op.rope.head_size, why_not) &&
           supports_heads(op.rope.x.shape[0] / op.rope.head_size, why_not);
}

void run_rope(cuda_device &device, const sluice_op &op) {
    launch_heads(device, "rope", {{rotated(op.rope)}, {}, (int)op.rope.head_size}, op.rope.x.shape[1]);
}

bool supports_kv_store(cuda_device &, const sluice_op &op, uint64_t &, sluice_fault *why_not) {
    return supports_caches(op.kv_store.k_cache, op.kv_store.v_cache, why_not) &&
           supports_heads(heads_of(op.kv_store.k_cache), why_not);
}

static head_work storing(const sluice_kv_store_op &op, head_part keys = {}, head_part queries = {}) {
    return {{stored(op.k, op.k_cache, keys), stored(op.v, op.v_cache), queries},
            rows_of<const int32_t>(op.slots),
            (int)op.k_cache.shape[0]};
}

void run_kv_store(cuda_device &device, const sluice_op &op) {
    launch_heads(device, "kv_store", storing(op.kv_store), op.kv_store.k.shape[1]);
}

/* Whether a rope changes nothing else that the fused kernel reads. */
static bool independent(const sluice_rope_op &op, const sluice_rope_op &other,
                        const sluice_kv_store_op &store) {
    return op.head_size == store.k_cache.shape[0] && op.x.shape[1] == store.k.shape[1] &&
           !overlap(op.x, other.x) && !overlap(op.x, other.turns) && !overlap(op.x, other.norm) &&
           !overlap(op.x, store.v) && !overlap(op.x, store.slots);
}

size_t fuse_heads(cuda_device &device, const sluice_op *ops, size_t count) {
    if (count < 3 || ops[0].kind != SLUICE_OP_ROPE || ops[1].kind != SLUICE_OP_ROPE ||
        ops[2].kind != SLUICE_OP_KV_STORE)
        return 0;
    const sluice_rope_op &q = ops[0].rope, &k = ops[1].rope;
    const sluice_kv_store_op &store = ops[2].kv_store;
    if (!same_rows(k.x, store.k) || !independent(q, k, store) || !independent(k, q, store))
        return 0;
    launch_heads(device, "rope+kv_store", storing(store, rotated(k), rotated(q)), store.k.shape[1]);
    return 3;
}
