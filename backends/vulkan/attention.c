/* attention: chooses the size of a workgroup's share, and splits the keys where there are too few queries to
 * occupy the device. */
#include "encoder.h"

_Static_assert(PAGE_TOKENS == SLUICE_PAGE_TOKENS, "shaders know the size of a page");

enum { STAGED_PER_THREAD = 32, FEW_QUERIES = 16, PLAIN_FEW = 8, PLAIN_MANY = 32, MATRIX_STRIPS = 4 };

/* As the shaders declare it. */
static uint32_t shared_bytes(const kernel *k) {
    bool near = k->name == KERNEL_ATTENTION_MATRICES && k->head <= NEAR_VALUES * k->subgroup;
    uint32_t line = 2 * k->head + 16, query = 4 * k->keys + 28 + (near ? 0 : line);
    return k->keys * line + k->tokens * query + (near ? 16 : 0);
}

static uint32_t cache_alignment(const sluice_tensor *cache) {
    bool whole_pieces = cache->format == SLUICE_F16 && cache->shape[0] % 8 == 0;
    return whole_pieces && row_alignment(cache) == 16 ? 16 : row_alignment(cache) > 1 ? 2 : 1;
}

static kernel choose_kernel(encoder *e, const sluice_attention_op *op, bool few) {
    const gpu *g = e->gpu;
    kernel k = kernel_for(g, g->matrices ? KERNEL_ATTENTION_MATRICES : KERNEL_ATTENTION_PLAIN);
    k.head = padded_head(e, op->k_cache.shape[0]);
    k.threads = MAX(k.threads, k.head / 2);
    k.keys = MIN(PAGE_TOKENS, STAGED_PER_THREAD * k.threads / k.head);
    k.alignment = MIN(cache_alignment(&op->k_cache), cache_alignment(&op->v_cache));
    k.tokens = few ? PLAIN_FEW : MIN(k.keys, PLAIN_MANY);
    if (g->matrices) {
        k.matrix_m = g->adapter.matrices.m;
        k.matrix_n = g->adapter.matrices.n;
        k.matrix_k = g->adapter.matrices.half_k;
        k.tokens = few ? k.matrix_m : MIN(k.keys, MATRIX_STRIPS * k.matrix_m);
    }
    uint32_t room = g->adapter.properties.limits.maxComputeSharedMemorySize;
    while (shared_bytes(&k) > room && k.tokens > MAX(PLAIN_FEW, k.matrix_m))
        k.tokens /= 2;
    if (shared_bytes(&k) > room)
        decline(e, "heads this large need more shared memory than the device has");
    return k;
}

static void attend(encoder *e, const sluice_attention_op *op, uint32_t spans) {
    uint32_t size = op->k_cache.shape[0], heads = op->q.shape[0] / size;
    uint32_t kv_heads = op->k_cache.shape[1] / SLUICE_PAGE_TOKENS, group = heads / kv_heads;
    uint64_t queries = (uint64_t)e->tokens * group;
    kernel k = choose_kernel(e, op, queries <= (uint64_t)FEW_QUERIES * spans);
    uint64_t busy = MAX(howmany(queries, k.tokens), spans) * kv_heads;
    uint64_t longest = (uint64_t)op->pages.shape[0] * PAGE_TOKENS;
    uint64_t blocks = howmany(op->window ? MIN(longest, op->window) : longest, k.keys);
    uint32_t most_splits = (uint32_t)MIN(MOST_SPLITS, blocks);
    uint32_t splits = (uint32_t)MAX(MIN(e->gpu->adapter.enough_groups / busy, most_splits), 1);

    /* A rehearsal's covers every smaller pass: with splits, no more than enough_groups are busy. */
    uint64_t most_rows =
        MIN((uint64_t)e->tokens * heads * most_splits, (uint64_t)e->gpu->adapter.enough_groups * k.tokens);
    sluice_tensor partial = {0};
    if (splits > 1 || !e->list)
        partial = take_scratch(e, size + 2, e->list ? e->tokens * heads * splits : (uint32_t)most_rows);
    attention_parameters p = {.q = reads(e, &op->q),
                              .spans = reads(e, &op->spans),
                              .pages = reads(e, &op->pages),
                              .sinks = reads(e, &op->sinks),
                              .result = writes(e, splits > 1 ? &partial : &op->out),
                              .k = reads_stack(e, &op->k_cache),
                              .v = reads_stack(e, &op->v_cache),
                              .span_count = spans,
                              .kv_heads = kv_heads,
                              .group = group,
                              .size = size,
                              .window = op->window,
                              .splits = splits,
                              .quantised = (op->k_cache.format == SLUICE_Q8_0 ? QUANTISED_KEYS : 0) |
                                           (op->v_cache.format == SLUICE_Q8_0 ? QUANTISED_VALUES : 0),
                              .scale = op->scale};
    DISPATCH(e, k, p, (queries / k.tokens + spans) * kv_heads * splits);
    if (splits == 1)
        return;
    merge_parameters merge = {.partial = reads(e, &partial),
                              .result = writes(e, &op->out),
                              .heads = heads,
                              .size = size,
                              .splits = splits};
    DISPATCH(e, kernel_for(e->gpu, KERNEL_MERGE), merge, (uint64_t)e->tokens * heads);
}

void encode_attention(encoder *e, const sluice_op *any) {
    const sluice_attention_op *op = &any->attention;
    /* One span has the most splits, and a rehearsal meets both kernels as its tokens grow. */
    if (accept_cache(e, &op->k_cache) && accept_cache(e, &op->v_cache))
        attend(e, op, e->list ? op->spans.shape[1] : 1);
}
