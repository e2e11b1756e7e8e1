/* The cases of attention.
 *
 * A backend may work in 16-bit integers. Their products must add up within 32 bits, which leaves about 12 for
 * each factor: queries, keys, values and attention weights may each be rounded to a 2,047th of their largest.
 * Queries that meet Q8_0 keys may be rounded to 8 bits, in blocks of 32 as those are. */
#include "check/products.h"

#include <math.h>

enum { LEVELS = 2047, BYTE_LEVELS = 127, LARGEST_HEAD = 256 };

typedef enum { FLAT, PEAKED, OUTLIERS, OVERFLOWING, SCORE_STYLES } score_style;

/* What a case has, as bits. */
enum { PLAIN = 0, Q8_KEYS = 1, Q8_VALUES = 2, Q8_BOTH = 3, SINKS = 4, EXTRAS = 8 };

typedef struct {
    uint32_t head_size, group, kv_heads;
    score_style style;
    uint32_t window, extras;
    trial_span spans[TRIAL_MOST_SPANS];
} attention_case;

static const uint32_t head_sizes[] = {16, 24, 64, 80, 128, 256}, groups[] = {1, 3, 7, 8};

/* Those of the second sweep, which has windows, sinks and Q8_0 caches. */
static const uint32_t block_head_sizes[] = {32, 64, 96, 128, 256}, windows[] = {0, 1, 5, 128};

/* clang-format off */
static const attention_case large[] = {
    {128,  8, 2, FLAT,           0, PLAIN,           {{3000, 1}}},
    { 64,  3, 1, PEAKED,         0, PLAIN,           {{4095, 1}, {0, 1}, {1500, 2}}},
    {128,  8, 1, OUTLIERS,       0, PLAIN,           {{1100, 9}}},
    { 16,  2, 1, FLAT,           0, PLAIN,           {{0, 600}}},
    { 32,  4, 2, PEAKED,         0, PLAIN,           {{200, 130}}},
    {128,  8, 1, FLAT,           0, PLAIN,           {{0, 67}}},
    { 96, 16, 1, FLAT,           0, PLAIN,           {{70, 1}, {60, 6}}},
    { 64,  1, 9, PEAKED,         0, PLAIN,           {{127, 1}, {30, 40}}},
    {128,  8, 4, OVERFLOWING,    0, PLAIN,           {{300, 1}}},
    { 64,  3, 1, OVERFLOWING,    0, PLAIN,           {{100, 33}}},
    { 64,  8, 2, FLAT,           0, SINKS,           {{2000, 1}}},
    { 64,  3, 1, OVERFLOWING,    0, SINKS,           {{100, 33}, {300, 1}}},
    { 64,  8, 1, FLAT,         128, SINKS,           {{0, 200}}},
    { 64,  8, 1, PEAKED,       128, SINKS,           {{191, 1}, {192, 1}, {127, 1}, {128, 1}, {5000, 3}}},
    { 24,  3, 2, FLAT,           5, SINKS,           {{60, 140}, {67, 1}}},
    { 16,  1, 1, PEAKED,       100, PLAIN,           {{1000, 600}}},
    { 32,  2, 1, OVERFLOWING,   70, PLAIN,           {{130, 300}}},
    {256,  2, 1, FLAT,        1024, PLAIN,           {{3000, 1}, {1023, 2}}},
    { 64,  2, 1, PEAKED,      1024, Q8_BOTH,         {{1500, 1}, {2100, 20}}},
    {128,  8, 2, FLAT,           0, Q8_BOTH,         {{3000, 1}}},
    {128,  8, 1, PEAKED,         0, Q8_BOTH,         {{1100, 9}}},
    { 32,  2, 1, FLAT,         128, Q8_BOTH | SINKS, {{0, 400}}}};
/* clang-format on */

enum {
    LAYOUTS = 4,
    PLAIN_SWEPT = COUNT_OF(head_sizes) * COUNT_OF(groups) * LAYOUTS,
    SWEPT = PLAIN_SWEPT + COUNT_OF(windows) * EXTRAS * LAYOUTS
};

/* The largest magnitudes in the cache, and the largest squared length of a key. */
typedef struct {
    double key, key_squares, value;
} extents;

static attention_case choose_heads(trial *t, size_t shape) {
    if (shape < PLAIN_SWEPT / LAYOUTS)
        return (attention_case){.head_size = head_sizes[shape / COUNT_OF(groups)],
                                groups[shape % COUNT_OF(groups)]};
    shape -= PLAIN_SWEPT / LAYOUTS;
    attention_case c = {.window = windows[shape / EXTRAS], .extras = shape % EXTRAS};
    c.head_size = trial_pick(t, block_head_sizes, COUNT_OF(block_head_sizes));
    c.group = trial_pick(t, groups, COUNT_OF(groups));
    return c;
}

/* Decoding one sequence or several, a prompt from its start, or a mixture. */
static attention_case choose(trial *t, size_t index) {
    if (index >= SWEPT)
        return large[index - SWEPT];
    size_t layout = index % LAYOUTS, shape = index / LAYOUTS;
    attention_case c = choose_heads(t, shape);
    c.style = (shape + layout) % OVERFLOWING;
    c.kv_heads = c.head_size * c.group > 500 ? 1 : TRIAL_PICK(t, 1, 2, 3);
    for (size_t i = 0; i < (layout == 1 ? TRIAL_MOST_SPANS : layout == 3 ? 3 : 1); i++) {
        c.spans[i].position =
            layout == 2 ? 0 : (int32_t)TRIAL_PICK(t, 0, 1, 14, 31, 58, 62, 63, 64, 65, 127, 128, 190);
        /* So that it is the window's far edge that lies near the border of a page. */
        if (layout != 2 && c.window && trial_one_in(t, 2))
            c.spans[i].position += (int32_t)c.window - 1;
        c.spans[i].count = (int32_t)(layout < 2    ? 1
                                     : layout == 2 ? TRIAL_PICK(t, 2, 5, 16, 17, 33, 67)
                                                   : TRIAL_PICK(t, 1, 2, 3, 4, 7, 13));
    }
    return c;
}

static uint32_t pages_for(int32_t tokens) {
    return (uint32_t)howmany(tokens, SLUICE_PAGE_TOKENS);
}

/* Those that lie wholly before the window of a span at `position`. */
static uint32_t pages_dropped(const sluice_attention_op *op, int32_t position) {
    return (uint32_t)attention_first(op, position) / SLUICE_PAGE_TOKENS;
}

static void shape(trial *t, const attention_case *c) {
    sluice_attention_op *op = &t->op.attention;
    op->window = c->window;
    if (c->window)
        trial_note(t, "window %u", c->window);
    trial_shape_spans(t, &op->spans, c->spans);
    uint32_t spans = op->spans.shape[1], pages = TRIAL_PICK(t, 0, 1), longest = 0;
    for (const trial_span *span = c->spans; span < c->spans + spans; span++) {
        uint32_t needed = pages_for(span->position + span->count);
        pages += needed - pages_dropped(op, span->position);
        longest = MAX(longest, needed);
    }
    trial_activations(t, &op->q, c->head_size * c->group * c->kv_heads);
    trial_activations(t, &op->out, op->q.shape[0]);
    uint32_t rows = SLUICE_PAGE_TOKENS * c->kv_heads;
    op->k_cache = tensor_make(c->extras & Q8_KEYS ? SLUICE_Q8_0 : SLUICE_F16, c->head_size, rows, pages);
    op->v_cache = tensor_make(c->extras & Q8_VALUES ? SLUICE_Q8_0 : SLUICE_F16, c->head_size, rows, pages);
    longest += TRIAL_PICK(t, 0, 3);
    op->pages = tensor_make(SLUICE_I32, longest, spans + TRIAL_PICK(t, 0, 2), 1);
    if (c->extras & SINKS)
        op->sinks = tensor_make(SLUICE_F32, c->group * c->kv_heads, 1, 1);
    op->scale = (trial_one_in(t, 4) ? 0.6f : 1) / sqrtf((float)c->head_size);
}

static bool fill_tables(trial *t, const attention_case *c, sluice_error *err) {
    const sluice_attention_op *op = &t->op.attention;
    const int32_t *pages = trial_shuffled(t, op->k_cache.shape[2], err);
    if (!pages || !trial_fill_spans(t, &op->spans, c->spans, op->pages.shape[1], err))
        return false;
    for (size_t i = 0; i < op->spans.shape[1]; i++) {
        const sluice_span *span = sluice_row(&op->spans, i, 0);
        for (size_t entry = 0; entry < pages_for(span->position + span->count); entry++)
            tensor_integers(&op->pages, span->sequence)[entry] =
                entry < pages_dropped(op, span->position) ? (int32_t)random_bits(&t->random) : *pages++;
    }
    return true;
}

/* Unused slots are NaN already. Some become huge instead, which a maximum does not ignore. */
static void fill_stale(const sluice_tensor *cache) {
    for (size_t page = 0; page < cache->shape[2]; page++)
        for (size_t row = 0; row < cache->shape[1]; row += 3)
            memset(sluice_row(cache, row, page), 0x7b, tensor_row_bytes(cache));
}

static void fill_slot(trial *t, score_style style, size_t slot, size_t head, extents *seen) {
    const sluice_attention_op *op = &t->op.attention;
    float key[LARGEST_HEAD], value[LARGEST_HEAD];
    float key_size = (float)TRIAL_PICK(t, 0, 2, 3, 4, 4, 4, 4, 4) / 2,
          value_size = (float)TRIAL_PICK(t, 0, 2, 3, 4, 4, 4, 4, 4);
    double squares = 0;
    for (size_t i = 0; i < op->k_cache.shape[0]; i++) {
        /* Trained keys have a few channels that are large in every token. */
        float bias = style < OUTLIERS || i % 61 != 5 ? 0 : style == OUTLIERS ? 40 : 300;
        float k = bias + key_size * random_signed(&t->random), v = value_size * random_signed(&t->random);
        key[i] = k;
        value[i] = v;
        squares += k * k;
        seen->key = MAX(seen->key, fabsf(k));
        seen->value = MAX(seen->value, fabsf(v));
    }
    seen->key_squares = MAX(seen->key_squares, squares);
    reference_store_head(key, &op->k_cache, cache_row(&op->k_cache, slot, head));
    reference_store_head(value, &op->v_cache, cache_row(&op->v_cache, slot, head));
}

static extents fill_contents(trial *t, score_style style) {
    static const char *const notes[SCORE_STYLES] = {"flat scores", "peaked scores",
                                                    "outlier channels in keys", "scores that overflow exp"};
    static const float query_sizes[SCORE_STYLES] = {0.5f, 4, 1, 4};
    const sluice_attention_op *op = &t->op.attention;
    trial_note(t, "%s", notes[style]);
    fill_random(&op->q, query_sizes[style], &t->random);
    if (t->tokens > 2)
        memset(tensor_floats(&op->q, random_below(&t->random, t->tokens)), 0, tensor_row_bytes(&op->q));
    for (size_t head = 0; head < op->sinks.shape[0]; head++)
        tensor_floats(&op->sinks, 0)[head] = style == OVERFLOWING
                                                 ? 150 * random_signed(&t->random)
                                                 : 2 + 2 * query_sizes[style] + 4 * random_signed(&t->random);
    fill_stale(&op->k_cache);
    fill_stale(&op->v_cache);
    extents seen = {0};
    for (size_t i = 0; i < op->spans.shape[1]; i++) {
        const sluice_span *span = sluice_row(&op->spans, i, 0);
        for (int32_t position = (int32_t)pages_dropped(op, span->position) * SLUICE_PAGE_TOKENS;
             position < span->position + span->count; position++)
            for (size_t head = 0; head < cache_heads(&op->k_cache); head++)
                fill_slot(t, style, attention_slot(op, span->sequence, position), head, &seen);
    }
    return seen;
}

/* Of rounding to steps of largest / LEVELS. */
static double step_variance(double largest) {
    return largest * largest / LEVELS / LEVELS / 12;
}

static double score_variance(const sluice_attention_op *op, const float *query, const extents *seen) {
    double largest = 0, squares = 0;
    for (size_t i = 0; i < op->k_cache.shape[0]; i++) {
        largest = MAX(largest, fabsf(query[i]));
        squares += query[i] * query[i];
    }
    if (op->k_cache.format == SLUICE_Q8_0)
        largest *= (double)LEVELS / BYTE_LEVELS;
    return op->scale * op->scale *
           (squares * step_variance(seen->key) + seen->key_squares * step_variance(largest));
}

static void allow_head(trial *t, size_t token, size_t head, const double *weights, size_t count,
                       const extents *seen) {
    const sluice_attention_op *op = &t->op.attention;
    size_t size = op->k_cache.shape[0];
    double largest = 0, squares = 0, rounding = 0, dropped = 0;
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, weights[i]);
    for (size_t i = 0; i < count; i++) {
        bool vanishes = weights[i] < largest / LEVELS / 2;
        squares += weights[i] * weights[i];
        rounding += vanishes ? weights[i] * weights[i] : step_variance(largest);
        dropped += vanishes ? weights[i] : 0;
    }
    /* An error in a weight moves the result by that share of its value's distance from it. */
    double scores = score_variance(op, tensor_floats(&op->q, token) + head * size, seen);
    double variance =
        (squares * scores + rounding) * seen->value * seen->value / 2 + squares * step_variance(seen->value);
    for (size_t i = head * size; i < (head + 1) * size; i++)
        trial_tolerances(t, &op->out, token)[i] =
            DEVIATIONS * sqrt(variance) + dropped * fabsf(tensor_floats(&op->out, token)[i]);
}

static bool allow(trial *t, const extents *seen, sluice_error *err) {
    const sluice_attention_op *op = &t->op.attention;
    float decoded[LARGEST_HEAD];
    double *weights =
        arena_alloc(&t->memory, op->pages.shape[0] * SLUICE_PAGE_TOKENS + 1, sizeof *weights, err);
    for (size_t i = 0; weights && i < op->spans.shape[1]; i++) {
        const sluice_span *span = sluice_row(&op->spans, i, 0);
        for (int32_t index = 0; index < span->count; index++)
            for (uint32_t head = 0; head < op->q.shape[0] / op->k_cache.shape[0]; head++)
                allow_head(t, span->first + index, head, weights,
                           reference_attend(op, span, index, head, decoded, weights), seen);
    }
    return weights;
}

static bool build(trial *t, size_t index, sluice_error *err) {
    attention_case c = choose(t, index);
    shape(t, &c);
    if (!trial_allocate(t, err) || !fill_tables(t, &c, err))
        return false;
    extents seen = fill_contents(t, c.style);
    return trial_solve(t, err) && allow(t, &seen, err);
}

const suite attention_suite = {SLUICE_OP_ATTENTION, .cases = SWEPT + COUNT_OF(large), build};
