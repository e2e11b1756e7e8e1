/* attention: causal, with grouped queries, over a paged cache. */
#include "formats/half.h"
#include "ops/operand.h"
#include "ops/reference.h"

#include <math.h>
#include <stdlib.h>

static const op_operand operands[] = {READS(attention, q),       READS(attention, k_cache),
                                      READS(attention, v_cache), READS(attention, spans),
                                      READS(attention, pages),   WRITES(attention, out)};

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_attention_op *op = &any->attention;
    uint32_t width = op->q.shape[0], tokens = op->q.shape[1];
    if (!operand_caches(&op->k_cache, &op->v_cache, err))
        return false;
    uint32_t head_size = op->k_cache.shape[0], kv_heads = cache_heads(&op->k_cache);
    if (width % ((uint64_t)head_size * kv_heads))
        return FAIL(err, "queries of width %u do not make equal groups for %u KV heads of %u", width,
                    kv_heads, head_size);
    if (!isfinite(op->scale) || op->scale <= 0)
        return FAIL(err, "the scale is %g, but must be finite and positive", op->scale);
    return operand_floats(&op->q, "q", width, tokens, err) &&
           operand_floats(&op->out, "out", width, tokens, err) &&
           operand_check(&op->spans, "spans", SLUICE_I32, 4, op->spans.shape[1], 1, err) &&
           operand_check(&op->pages, "pages", SLUICE_I32, op->pages.shape[0], op->pages.shape[1], 1, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    const sluice_attention_op *op = &any->attention;
    double tokens = op->q.shape[1], pairs = tokens * (depth + (tokens + 1) / 2);
    double bytes_per_token = 2.0 * (double)tensor_row_bytes(&op->k_cache) * cache_heads(&op->k_cache);
    return (op_cost){4 * pairs * op->q.shape[0], (depth + tokens) * bytes_per_token};
}

static const uint16_t *cached(const sluice_attention_op *op, const sluice_tensor *cache, int32_t sequence,
                              size_t position, uint32_t head) {
    uint32_t group = op->q.shape[0] / cache->shape[0] / cache_heads(cache);
    return cache_row(cache, attention_slot(op, sequence, position), head / group);
}

size_t reference_attend(const sluice_attention_op *op, const sluice_span *span, int32_t index, uint32_t head,
                        double *weights) {
    size_t size = op->k_cache.shape[0], count = (size_t)span->position + index + 1;
    const float *query = tensor_floats(&op->q, span->first + index) + head * size;
    for (size_t position = 0; position < count; position++) {
        const uint16_t *key = cached(op, &op->k_cache, span->sequence, position, head);
        double score = 0;
        for (size_t i = 0; i < size; i++)
            score += (double)query[i] * f16_to_float(key[i]);
        weights[position] = score * op->scale;
    }
    reference_softmax(weights, count);
    return count;
}

/* `sums` has room for one head, and `weights` for the span's sequence. */
static void attend(const sluice_attention_op *op, const sluice_span *span, int32_t index, uint32_t head,
                   double *sums, double *weights) {
    size_t size = op->v_cache.shape[0], count = reference_attend(op, span, index, head, weights);
    memset(sums, 0, size * sizeof *sums);
    for (size_t position = 0; position < count; position++) {
        const uint16_t *value = cached(op, &op->v_cache, span->sequence, position, head);
        for (size_t i = 0; i < size; i++)
            sums[i] += weights[position] * f16_to_float(value[i]);
    }
    for (size_t i = 0; i < size; i++)
        tensor_floats(&op->out, span->first + index)[head * size + i] = (float)sums[i];
}

static bool check_span(const sluice_attention_op *op, const sluice_span *span, int64_t first,
                       sluice_error *err) {
    if (span->first != first || span->count < 1 || span->position < 0)
        return FAIL(err, "a span is empty or out of order");
    int64_t last_page = ((int64_t)span->position + span->count - 1) / SLUICE_PAGE_TOKENS;
    bool ok = operand_index(first + span->count - 1, op->q.shape[1], "token", err) &&
              operand_index(span->sequence, op->pages.shape[1], "sequence", err) &&
              operand_index(last_page, op->pages.shape[0], "page table entry", err);
    for (int64_t i = 0; ok && i <= last_page; i++)
        ok = operand_index(tensor_integers(&op->pages, span->sequence)[i], op->k_cache.shape[2], "page", err);
    return ok;
}

static bool attend_span(const sluice_attention_op *op, const sluice_span *span, sluice_error *err) {
    size_t size = op->k_cache.shape[0];
    double *room = allocate(size + span->position + span->count, sizeof *room, err);
    if (!room)
        return false;
    for (int32_t index = 0; index < span->count; index++)
        for (uint32_t head = 0; head < op->q.shape[0] / size; head++)
            attend(op, span, index, head, room, room + size);
    free(room);
    return true;
}

static bool reference(const sluice_op *any, sluice_error *err) {
    const sluice_attention_op *op = &any->attention;
    int64_t covered = 0;
    for (size_t i = 0; i < op->spans.shape[1]; i++) {
        const sluice_span *span = sluice_row(&op->spans, i, 0);
        if (!check_span(op, span, covered, err) || !attend_span(op, span, err))
            return false;
        covered += span->count;
    }
    return covered == op->q.shape[1] || FAIL(err, "the spans do not cover the batch");
}

DEFINE_OP(attention);
