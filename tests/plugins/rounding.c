/* Devices that try the checker itself. "sound" rounds as coarsely as a backend is allowed to, and must pass.
 * Each of the others adds one flaw to that, takes only the op that shows it, and must fail. */
#include "sluice_plugin.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define FLAWS(X)                                                                                           \
    X(sound, KINDS) X(truncates, LINEAR) X(saturates, LINEAR) X(divides_by_zero, LINEAR)                   \
    X(off_by_a_little, LINEAR) X(writes_padding, LINEAR) X(overruns_scratch, LINEAR)                       \
    X(trusts_scratch, LINEAR) X(reads_past, LINEAR) X(takes_any_feature, LINEAR) X(fails, LINEAR)          \
    X(drops_a_unit, EXPERTS) X(fills_holes, EXPERTS) X(forgets_late_tokens, EXPERTS)                       \
    X(misses_a_deep_key, ATTENTION) X(rounds_to_8_bits, ATTENTION) X(reads_stale_slots, ATTENTION)         \
    X(skips_maximum, ATTENTION) X(widens_window, ATTENTION) X(scales_sinks, ATTENTION)                     \
    X(leaves_gate_unclamped, EXPERTS) X(leaves_up_unclamped, EXPERTS) X(adds_whole_bias, EXPERTS)          \
    X(ties_high, ROUTE) X(repeats_on_nan, ROUTE) X(weighs_with_bias, ROUTE) X(forgets_floor, ROUTE)
/* clang-format on */

#define ENUMERATOR(name, op) name,
#define ENTRY(name, op) {#name, SLUICE_OP_##op},
typedef enum { FLAWS(ENUMERATOR) DEVICES } flaw;
static const struct {
    const char *name;
    uint32_t kind;
} devices[] = {FLAWS(ENTRY)};

enum { MOST = 16384 /* of any dimension */, FIRST_K_QUANT = 10, BF16 = 30 };

typedef struct {
    const sluice_host *host;
    flaw flaw;
    float weights[MOST], rounded[MOST], gate[MOST], up[MOST], sums[MOST];
} state;

static float *floats(const sluice_tensor *tensor, size_t row) {
    return sluice_row(tensor, row, 0);
}

static int32_t *integers(const sluice_tensor *tensor, size_t row) {
    return sluice_row(tensor, row, 0);
}

static float optional(const sluice_tensor *tensor, size_t row, size_t column) {
    return sluice_present(tensor) ? floats(tensor, row)[column] : 0;
}

static void round_to(const state *s, float *x, size_t count, float levels) {
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fabsf(x[i]) > largest ? fabsf(x[i]) : largest;
    float step = largest / levels;
    for (size_t i = 0; (step > 0 || s->flaw == divides_by_zero) && i < count; i++)
        x[i] = step * (s->flaw == truncates ? truncf(x[i] / step) : rintf(x[i] / step));
}

/* As if each 32 products were added up in an integer that is only just too narrow. */
static float saturating_dot(const float *weights, const float *x, size_t count) {
    float sum = 0, limit = 0;
    for (size_t i = 0; i < count; i++)
        limit = fmaxf(limit, fabsf(weights[i] * x[i]));
    for (size_t i = 0; i < count; i += 32) {
        float part = 0;
        for (size_t j = i; j < i + 32; j++)
            part += weights[j] * x[j];
        sum += fmaxf(-31 * limit, fminf(part, 31 * limit));
    }
    return sum;
}

static void multiply(state *s, const sluice_tensor *weight, size_t matrix, const float *x, float *out) {
    size_t width = weight->shape[0];
    size_t block = weight->format <= SLUICE_F16 || weight->format == BF16 ? 0
                   : weight->format >= FIRST_K_QUANT                      ? 256
                                                                          : 32;
    memcpy(s->rounded, x, width * sizeof *x);
    for (size_t i = 0; block && i < width; i += block)
        round_to(s, s->rounded + i, block, 127);
    for (size_t row = 0; row < weight->shape[1]; row++) {
        s->host->decode_row(weight->format, sluice_row(weight, row, matrix), s->weights, width);
        float sum = 0;
        for (size_t i = 0; i < width; i++)
            sum += s->weights[i] * s->rounded[i];
        out[row] = s->flaw == saturates && block ? saturating_dot(s->weights, s->rounded, width) : sum;
    }
}

static void linear(state *s, const sluice_op *op) {
    const sluice_tensor *x = &op->linear.x;
    volatile char *scratch = sluice_row(&op->scratch, 0, 0);
    if (s->flaw == overruns_scratch)
        scratch[sizeof(float)] = 0;
    if (s->flaw == reads_past)
        *scratch = ((char *)floats(x, x->shape[1] - 1))[x->shape[0] * sizeof(float)];
    float added = s->flaw == trusts_scratch ? *floats(&op->scratch, 0) : 0;
    float factor = s->flaw == off_by_a_little ? 1.0001f : 1;
    for (const sluice_projection *p = op->linear.projections; p < op->linear.projections + op->linear.count;
         p++)
        for (size_t token = 0; token < x->shape[1]; token++) {
            float *out = floats(&p->out, token);
            multiply(s, &p->weight, 0, floats(x, token), out);
            for (size_t i = 0; i < p->out.shape[0]; i++)
                out[i] =
                    out[i] * factor + optional(&p->bias, 0, i) + optional(&p->residual, token, i) + added;
            if (s->flaw == writes_padding && token + 1 < x->shape[1])
                out[p->out.shape[0]] = 0;
        }
}

static float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

static float activate(const state *s, sluice_activation kind, float g, float u) {
    if (kind == SLUICE_SWIGLU)
        return g * sigmoid(g) * u;
    if (kind == SLUICE_GEGLU)
        return g * sigmoid(1.5957691f * (g + 0.044715f * g * g * g)) * u;
    g = fminf(g, s->flaw == leaves_gate_unclamped ? INFINITY : 7);
    return g * sigmoid(1.702f * g) * ((s->flaw == leaves_up_unclamped ? u : fmaxf(-7, fminf(u, 7))) + 1);
}

static void add_expert(state *s, const sluice_experts_op *op, size_t token, int32_t matrix, float weight) {
    multiply(s, &op->gate, matrix, floats(&op->x, token), s->gate);
    multiply(s, &op->up, matrix, floats(&op->x, token), s->up);
    for (size_t i = 0; i < op->down.shape[0]; i++)
        s->up[i] = activate(s, op->activation, s->gate[i] + optional(&op->gate_bias, matrix, i),
                            s->up[i] + optional(&op->up_bias, matrix, i));
    if (s->flaw == drops_a_unit && op->down.shape[0] > 1000)
        s->up[1000] = 0;
    multiply(s, &op->down, matrix, s->up, s->sums);
    for (size_t i = 0; i < op->out.shape[0]; i++)
        floats(&op->out, token)[i] += weight * s->sums[i] + (s->flaw == adds_whole_bias ? 1 : weight) *
                                                                optional(&op->down_bias, matrix, i);
}

static void experts(state *s, const sluice_experts_op *op) {
    for (size_t token = 0; token < op->x.shape[1]; token++) {
        for (size_t i = 0; i < op->out.shape[0]; i++)
            floats(&op->out, token)[i] = optional(&op->residual, token, i);
        if (!sluice_present(&op->ids))
            add_expert(s, op, token, 0, 1);
        for (size_t place = 0; place < op->ids.shape[0]; place++) {
            int32_t id = integers(&op->ids, token)[place];
            int32_t matrix = sluice_present(&op->slots) ? integers(&op->slots, 0)[id] : id;
            bool forgotten = s->flaw == forgets_late_tokens && token * op->ids.shape[0] + place >= 2500;
            if ((matrix >= 0 || s->flaw == fills_holes) && !forgotten)
                add_expert(s, op, token, matrix < 0 ? 0 : matrix, floats(&op->weights, token)[place]);
        }
    }
}

static void load_cached(state *s, const sluice_tensor *cache, const int32_t *pages, size_t position,
                        size_t head) {
    const void *row = sluice_row(cache, head * SLUICE_PAGE_TOKENS + position % SLUICE_PAGE_TOKENS,
                                 pages[position / SLUICE_PAGE_TOKENS]);
    s->host->decode_row(cache->format, row, s->weights, cache->shape[0]);
    round_to(s, s->weights, cache->shape[0], s->flaw == rounds_to_8_bits ? 127 : 2047);
}

static void attend(state *s, const sluice_attention_op *op, const sluice_span *span, int32_t index,
                   size_t head) {
    size_t size = op->k_cache.shape[0], count = (size_t)span->position + index + 1;
    size_t kv_head = head * (op->k_cache.shape[1] / SLUICE_PAGE_TOKENS) / (op->q.shape[0] / size);
    size_t first = op->window && count > op->window ? count - op->window : 0;
    if (s->flaw == widens_window && first % SLUICE_PAGE_TOKENS)
        first--;
    const int32_t *pages = integers(&op->pages, span->sequence);
    float *query = s->rounded, *scores = s->sums, *out = floats(&op->out, span->first + index) + head * size;
    float sink = sluice_present(&op->sinks) ? floats(&op->sinks, 0)[head] : -INFINITY;
    float largest = sink *= s->flaw == scales_sinks ? op->scale : 1;
    memcpy(query, floats(&op->q, span->first + index) + head * size, size * sizeof *query);
    round_to(s, query, size, 2047);
    for (size_t i = 0; op->k_cache.format == SLUICE_Q8_0 && i < size; i += 32)
        round_to(s, query + i, 32, 127);
    for (size_t at = first; at < count; at++) {
        load_cached(s, &op->k_cache, pages, at, kv_head);
        float score = 0;
        for (size_t i = 0; i < size; i++)
            score += query[i] * s->weights[i];
        largest = fmaxf(largest, scores[at] = score * op->scale);
    }
    for (size_t at = first; at < count; at++)
        scores[at] = s->flaw == misses_a_deep_key && at == 2048
                         ? 0
                         : expf(scores[at] - (s->flaw == skips_maximum ? 0 : largest));
    round_to(s, scores + first, count - first, 2047);
    if (s->flaw == reads_stale_slots && count % SLUICE_PAGE_TOKENS)
        scores[count++] = 0;
    memset(out, 0, size * sizeof *out);
    float total = expf(sink - (s->flaw == skips_maximum ? 0 : largest));
    for (size_t at = first; at < count; at++)
        total += scores[at];
    for (size_t at = first; at < count; at++) {
        load_cached(s, &op->v_cache, pages, at, kv_head);
        for (size_t i = 0; i < size; i++)
            out[i] += scores[at] / total * s->weights[i];
    }
}

static void attention(state *s, const sluice_attention_op *op) {
    for (size_t i = 0; i < op->spans.shape[1]; i++) {
        const sluice_span *span = sluice_row(&op->spans, i, 0);
        for (int32_t index = 0; index < span->count; index++)
            for (size_t head = 0; head < op->q.shape[0] / op->k_cache.shape[0]; head++)
                attend(s, op, span, index, head);
    }
}

static void route(state *s, const sluice_route_op *op, size_t token) {
    const float *logits = floats(&op->logits, token);
    float *weights = floats(&op->weights, token), *taken = s->sums, *scores = s->gate, total = 0;
    int32_t *ids = integers(&op->ids, token);
    memset(taken, 0, op->logits.shape[0] * sizeof *taken);
    for (size_t e = 0; e < op->logits.shape[0]; e++)
        scores[e] = sluice_present(&op->bias) ? sigmoid(logits[e]) + floats(&op->bias, 0)[e] : logits[e];
    for (size_t place = 0; place < op->ids.shape[0]; place++) {
        int32_t best = -1;
        for (int32_t e = 0; e < (int32_t)op->logits.shape[0]; e++)
            if (!taken[e] &&
                (best < 0 || scores[e] > scores[best] || (s->flaw == ties_high && scores[e] == scores[best])))
                best = e;
        taken[best] = s->flaw != repeats_on_nan || !isnan(logits[best]);
        ids[place] = best;
        weights[place] =
            op->gating == SLUICE_GATING_SOFTMAX ? expf(logits[best] - logits[ids[0]]) : sigmoid(logits[best]);
        total += weights[place] += s->flaw == weighs_with_bias ? optional(&op->bias, 0, best) : 0;
    }
    for (size_t place = 0; op->gating != SLUICE_GATING_RAW_SIGMOID && place < op->ids.shape[0]; place++)
        weights[place] /= s->flaw == forgets_floor ? total : fmaxf(total, 0x1p-14f);
}

static bool run(void *device, const sluice_op *op, sluice_fault *fault) {
    state *s = device;
    if (op->kind == SLUICE_OP_LINEAR)
        linear(s, op);
    if (op->kind == SLUICE_OP_EXPERTS)
        experts(s, &op->experts);
    if (op->kind == SLUICE_OP_ATTENTION)
        attention(s, &op->attention);
    for (size_t token = 0; op->kind == SLUICE_OP_ROUTE && token < op->route.ids.shape[1]; token++)
        route(s, &op->route, token);
    *fault = (sluice_fault){"the device fell off the bus"};
    return s->flaw != fails;
}

static bool supports(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    flaw f = ((state *)device)->flaw;
    bool written =
        op->kind == SLUICE_OP_LINEAR || (op->kind >= SLUICE_OP_ATTENTION && op->kind <= SLUICE_OP_EXPERTS);
    *scratch_bytes = sizeof(float);
    *why_not = (sluice_fault){"not this device's op"};
    return (f == sound ? written : op->kind == devices[f].kind) && (!op->features || f == takes_any_feature);
}

static bool enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    (void)fault;
    return index < DEVICES && snprintf(info->name, sizeof info->name, "%s", devices[index].name) > 0;
}

static void *open_device(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    (void)variant, (void)fault;
    state *s = calloc(1, sizeof *s);
    if (s) {
        s->host = host;
        s->flaw = index;
    }
    return s;
}

const sluice_backend *sluice_plugin_entry(void) {
    static const sluice_backend table = {sizeof table, SLUICE_ABI_MAJOR, SLUICE_ABI_MINOR,
                                         "rounding",   enumerate,        open_device,
                                         free,         supports,         run,
                                         NULL};
    return &table;
}
