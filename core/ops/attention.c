/* attention: causal, with grouped queries, over a paged cache. */
#include "formats/format.h"
#include "ops/operand.h"
#include "ops/reference.h"

#include <math.h>
#include <stdlib.h>

static const op_operand operands[] = {
    READS(attention, q),     READS(attention, k_cache), READS(attention, v_cache), READS(attention, spans),
    READS(attention, pages), WRITES(attention, out),    READS(attention, sinks)};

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
           operand_floats(&op->out, "out", width, tokens, err) && operand_spans(&op->spans, err) &&
           operand_optional(&op->sinks, "sinks", width / head_size, 1, err) &&
           operand_check(&op->pages, "pages", SLUICE_I32, op->pages.shape[0], op->pages.shape[1], 1, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    const sluice_attention_op *op = &any->attention;
    double tokens = op->q.shape[1], end = depth + tokens, window = op->window ? op->window : end;
    double growing = fmax(0, fmin(end, window) - depth); /* tokens that see every earlier one */
    double pairs = growing * (depth + (growing + 1) / 2) + (tokens - growing) * window;
    double row_bytes = (double)(tensor_row_bytes(&op->k_cache) + tensor_row_bytes(&op->v_cache));
    return (op_cost){4 * pairs * op->q.shape[0],
                     (end - (double)attention_first(op, depth)) * row_bytes * cache_heads(&op->k_cache)};
}

static void decode_cached(const sluice_attention_op *op, const sluice_tensor *cache, int32_t sequence,
                          size_t position, uint32_t head, float *out) {
    uint32_t group = op->q.shape[0] / cache->shape[0] / cache_heads(cache);
    format_decode_row(cache->format, cache_row(cache, attention_slot(op, sequence, position), head / group),
                      out, cache->shape[0]);
}

size_t reference_attend(const sluice_attention_op *op, const sluice_span *span, int32_t index, uint32_t head,
                        float *decoded, double *weights) {
    size_t size = op->k_cache.shape[0], own = (size_t)span->position + index, count = 0;
    const float *query = tensor_floats(&op->q, span->first + index) + head * size;
    for (size_t position = attention_first(op, own); position <= own; position++) {
        decode_cached(op, &op->k_cache, span->sequence, position, head, decoded);
        double score = 0;
        for (size_t i = 0; i < size; i++)
            score += (double)query[i] * decoded[i];
        weights[count++] = score * op->scale;
    }
    if (sluice_present(&op->sinks))
        weights[count++] = tensor_floats(&op->sinks, 0)[head];
    reference_softmax(weights, count);
    return count;
}

/* `decoded` and `sums` have room for one head, and `weights` for the span's sequence and a sink. */
static void attend(const sluice_attention_op *op, const sluice_span *span, int32_t index, uint32_t head,
                   float *decoded, double *sums, double *weights) {
    size_t size = op->v_cache.shape[0], own = (size_t)span->position + index;
    reference_attend(op, span, index, head, decoded, weights);
    memset(sums, 0, size * sizeof *sums);
    for (size_t position = attention_first(op, own); position <= own; position++, weights++) {
        decode_cached(op, &op->v_cache, span->sequence, position, head, decoded);
        for (size_t i = 0; i < size; i++)
            sums[i] += *weights * decoded[i];
    }
    for (size_t i = 0; i < size; i++)
        tensor_floats(&op->out, span->first + index)[head * size + i] = (float)sums[i];
}

static bool check_pages(const sluice_attention_op *op, const sluice_span *span, sluice_error *err) {
    int64_t last = ((int64_t)span->position + span->count - 1) / SLUICE_PAGE_TOKENS;
    bool ok = operand_index(last, op->pages.shape[0], "page table entry", err);
    for (int64_t i = (int64_t)attention_first(op, span->position) / SLUICE_PAGE_TOKENS; ok && i <= last; i++)
        ok = operand_index(tensor_integers(&op->pages, span->sequence)[i], op->k_cache.shape[2], "page", err);
    return ok;
}

static bool attend_span(const sluice_attention_op *op, const sluice_span *span, sluice_error *err) {
    size_t size = op->k_cache.shape[0];
    float *decoded = allocate(size, sizeof *decoded, err);
    double *room = allocate(size + span->position + span->count + 1, sizeof *room, err);
    bool ok = decoded && room;
    for (int32_t index = 0; ok && index < span->count; index++)
        for (uint32_t head = 0; head < op->q.shape[0] / size; head++)
            attend(op, span, index, head, decoded, room, room + size);
    free(decoded);
    free(room);
    return ok;
}

static bool reference(const sluice_op *any, sluice_error *err) {
    const sluice_attention_op *op = &any->attention;
    bool ok = operand_span_contents(&op->spans, op->q.shape[1], op->pages.shape[1], err);
    for (size_t i = 0; ok && i < op->spans.shape[1]; i++) {
        const sluice_span *span = sluice_row(&op->spans, i, 0);
        ok = check_pages(op, span, err) && attend_span(op, span, err);
    }
    return ok;
}

DEFINE_OP(attention);
