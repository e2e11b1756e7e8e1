/* kv_store: keys and values into their slots of the cache. */
#include "formats/half.h"
#include "ops/operand.h"
#include "ops/reference.h"

#include <math.h>

static const op_operand operands[] = {READS(kv_store, k), READS(kv_store, v), READS(kv_store, slots),
                                      WRITES(kv_store, k_cache), WRITES(kv_store, v_cache)};

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_kv_store_op *op = &any->kv_store;
    uint64_t width = (uint64_t)op->k_cache.shape[0] * cache_heads(&op->k_cache), tokens = op->k.shape[1];
    return operand_caches(&op->k_cache, &op->v_cache, err) &&
           operand_floats(&op->k, "k", width, tokens, err) &&
           operand_floats(&op->v, "v", width, tokens, err) &&
           operand_check(&op->slots, "slots", SLUICE_I32, 1, tokens, 1, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    return (op_cost){2.0 * any->kv_store.k.shape[0] * any->kv_store.k.shape[1], 0};
}

static float saturated(float x) {
    return x > F16_MAX ? F16_MAX : x < -F16_MAX ? -F16_MAX : x;
}

typedef struct {
    uint16_t scale;
    int8_t codes[32];
} q8_0_block;

static void store_block(const float *x, void *out) {
    q8_0_block block;
    float largest = 0;
    for (size_t i = 0; i < sizeof block.codes; i++)
        largest = MAX(largest, fabsf(saturated(x[i])));
    float scale = largest / 127, inverse = isnormal(scale) ? 1 / scale : 0;
    block.scale = f16_from_float(scale);
    for (size_t i = 0; i < sizeof block.codes; i++)
        block.codes[i] = (int8_t)lroundf(saturated(x[i]) * inverse);
    memcpy(out, &block, sizeof block);
}

void reference_store_head(const float *x, const sluice_tensor *cache, void *row) {
    if (cache->format == SLUICE_Q8_0)
        for (size_t block = 0; block < cache->shape[0] / 32; block++)
            store_block(x + 32 * block, (char *)row + block * sizeof(q8_0_block));
    else
        for (size_t i = 0; i < cache->shape[0]; i++)
            ((uint16_t *)row)[i] = f16_from_float(saturated(x[i]));
}

static void store(const float *x, const sluice_tensor *cache, size_t slot) {
    for (size_t head = 0; head < cache_heads(cache); head++)
        reference_store_head(x + head * cache->shape[0], cache, cache_row(cache, slot, head));
}

static bool reference(const sluice_op *any, sluice_error *err) {
    const sluice_kv_store_op *op = &any->kv_store;
    for (size_t token = 0; token < op->k.shape[1]; token++) {
        int32_t slot = *tensor_integers(&op->slots, token);
        if (!operand_index(slot, (uint64_t)op->k_cache.shape[2] * SLUICE_PAGE_TOKENS, "slot", err))
            return false;
        store(tensor_floats(&op->k, token), &op->k_cache, slot);
        store(tensor_floats(&op->v, token), &op->v_cache, slot);
    }
    return true;
}

DEFINE_OP(kv_store);
