/* The checks that ops make of their operands. */
#include "ops/operand.h"

#include "formats/format.h"

#include <inttypes.h>
#include <math.h>

static const char *type_name(uint32_t format) {
    const char *name = format_gguf_name(format);
    return name ? name : "unknown";
}

static bool check_format(const sluice_tensor *tensor, const char *name, uint32_t wanted, sluice_error *err) {
    const format_info *format = format_find(tensor->format);
    if (wanted != ANY_WEIGHTS && tensor->format != wanted)
        return FAIL(err, "%s has type %s, not %s", name, type_name(tensor->format), type_name(wanted));
    if (wanted == ANY_WEIGHTS && !format)
        return FAIL(err, "%s has type %s, which sluice does not read as weights", name,
                    type_name(tensor->format));
    if (format && tensor->shape[0] % format->block)
        return FAIL(err, "%s has rows of %u weights, which is not a multiple of the %u in a %s block", name,
                    tensor->shape[0], format->block, format->name);
    return true;
}

bool operand_check(const sluice_tensor *tensor, const char *name, uint32_t format, uint64_t width,
                   uint64_t rows, uint64_t matrices, sluice_error *err) {
    const uint32_t *shape = tensor->shape;
    if (!shape[0] || !shape[1] || !shape[2])
        return FAIL(err, "%s is missing or empty", name);
    if (shape[0] != width || shape[1] != rows || shape[2] != matrices)
        return FAIL(err, "%s has shape [%u, %u, %u], not [%" PRIu64 ", %" PRIu64 ", %" PRIu64 "]", name,
                    shape[0], shape[1], shape[2], width, rows, matrices);
    return check_format(tensor, name, format, err) && tensor_check_layout(tensor, name, err);
}

bool operand_floats(const sluice_tensor *tensor, const char *name, uint64_t width, uint64_t rows,
                    sluice_error *err) {
    return operand_check(tensor, name, SLUICE_F32, width, rows, 1, err);
}

bool operand_optional(const sluice_tensor *tensor, const char *name, uint64_t width, uint64_t rows,
                      sluice_error *err) {
    return !sluice_present(tensor) || operand_floats(tensor, name, width, rows, err);
}

static bool check_cache(const sluice_tensor *cache, const char *name, const uint32_t *shape,
                        sluice_error *err) {
    if (cache->format != SLUICE_F16 && cache->format != SLUICE_Q8_0)
        return FAIL(err, "%s has type %s, not F16 or Q8_0", name, type_name(cache->format));
    if (shape[0] % format_find(cache->format)->block)
        return FAIL(err, "a Q8_0 cache needs heads that are a multiple of 32 wide, not %u; use F16",
                    shape[0]);
    return operand_check(cache, name, cache->format, shape[0], shape[1], shape[2], err);
}

bool operand_caches(const sluice_tensor *k_cache, const sluice_tensor *v_cache, sluice_error *err) {
    const uint32_t *shape = k_cache->shape;
    if (!check_cache(k_cache, "k_cache", shape, err) || !check_cache(v_cache, "v_cache", shape, err))
        return false;
    if (shape[1] % SLUICE_PAGE_TOKENS)
        return FAIL(err, "a page has %u rows, not a multiple of %d", shape[1], SLUICE_PAGE_TOKENS);
    if (shape[2] > INT32_MAX / SLUICE_PAGE_TOKENS)
        return FAIL(err, "the cache has too many pages: %u", shape[2]);
    return true;
}

bool operand_spans(const sluice_tensor *spans, sluice_error *err) {
    return operand_check(spans, "spans", SLUICE_I32, 4, spans->shape[1], 1, err);
}

bool operand_epsilon(float epsilon, sluice_error *err) {
    return (isfinite(epsilon) && epsilon >= 0) ||
           FAIL(err, "epsilon is %g, but must be finite and not negative", epsilon);
}

bool operand_index(int64_t index, uint64_t limit, const char *what, sluice_error *err) {
    return (index >= 0 && (uint64_t)index < limit) ||
           FAIL(err, "%s %" PRId64 " is not among the %" PRIu64 " that exist", what, index, limit);
}

bool operand_span_contents(const sluice_tensor *spans, uint32_t tokens, uint32_t sequences,
                           sluice_error *err) {
    int64_t covered = 0;
    for (size_t i = 0; i < spans->shape[1]; i++) {
        const sluice_span *span = sluice_row(spans, i, 0);
        if (span->first != covered || span->count < 1 || span->position < 0)
            return FAIL(err, "a span is empty or out of order");
        if (!operand_index(span->sequence, sequences, "sequence", err))
            return false;
        covered += span->count;
    }
    return covered == tokens || FAIL(err, "the spans do not cover the batch");
}
