/* The cases of the ops that treat each token alone and may only round as F32 does: embed, norm, rope,
 * kv_store, route, combine and slice. */
#include "check/trial.h"

#include <math.h>

/* A few F32 roundings, and those of a sum of some thousand squares or of a fast exponential. */
static const double FEW_ROUNDINGS = 0x1p-21, MANY_ROUNDINGS = 0x1p-17;

static const uint32_t widths[] = {1, 7, 32, 96, 100, 576, 768, 1408, 2304, 2880};
static const uint32_t head_sizes[] = {16, 24, 64, 80, 128, 256};

enum { WIDTHS = COUNT_OF(widths), HEAD_SIZES = COUNT_OF(head_sizes), Q8_BLOCK = 32 };

static void choose_tokens(trial *t, uint32_t width) {
    t->tokens = width <= 100 && trial_one_in(t, 4) ? 600 : TRIAL_PICK(t, 1, 1, 2, 3, 4, 5, 8, 13, 33, 67);
}

/* Some rows are 0, small enough for epsilon to matter, or large. */
static void fill_varied(trial *t, const sluice_tensor *x) {
    static const float sizes[] = {1, 1, 1, 0, 1e-3f, 3000};
    for (size_t token = 0; token < x->shape[1]; token++) {
        float size = sizes[random_below(&t->random, token ? COUNT_OF(sizes) : 1)];
        for (size_t i = 0; i < x->shape[0]; i++)
            tensor_floats(x, token)[i] = size * random_signed(&t->random);
    }
}

static float choose_epsilon(trial *t) {
    return trial_one_in(t, 2) ? 1e-5f : 1e-6f;
}

static bool build_embed(trial *t, size_t index, sluice_error *err) {
    sluice_embed_op *op = &t->op.embed;
    uint32_t width = roundup(widths[index], t->format->block), rows = TRIAL_PICK(t, 1, 3, 17, 130);
    choose_tokens(t, width);
    op->table = tensor_make(t->format->id, width, rows, 1);
    trial_growing(t, &op->ids, SLUICE_I32, 1, t->tokens);
    trial_activations(t, &op->out, width);
    if (!trial_allocate(t, err))
        return false;
    fill_random(&op->table, 1, &t->random);
    for (size_t token = 0; token < t->tokens; token++)
        *tensor_integers(&op->ids, token) = (int32_t)(token ? random_below(&t->random, rows) : rows - 1);
    if (!trial_solve(t, err))
        return false;
    if (t->format->block > 1)
        trial_allow_rounding(t, &op->out, t->format->block, FEW_ROUNDINGS);
    return true;
}

static bool build_norm(trial *t, size_t index, sluice_error *err) {
    sluice_norm_op *op = &t->op.norm;
    uint32_t width = widths[index % WIDTHS];
    choose_tokens(t, width);
    trial_activations(t, &op->x, width);
    trial_activations(t, &op->out, width);
    op->weight = tensor_make(SLUICE_F32, width, 1, 1);
    op->epsilon = choose_epsilon(t);
    if (!trial_allocate(t, err))
        return false;
    fill_varied(t, &op->x);
    fill_random(&op->weight, 1, &t->random);
    if (!trial_solve(t, err))
        return false;
    trial_allow_rounding(t, &op->out, 1, MANY_ROUNDINGS);
    return true;
}

/* Every head size, with both pairings, with and without a norm, wholly and partly rotated. */
static bool build_rope(trial *t, size_t index, sluice_error *err) {
    sluice_rope_op *op = &t->op.rope;
    op->head_size = head_sizes[index / 8];
    op->pairs = index & 1 ? SLUICE_ROPE_HALVES : SLUICE_ROPE_ADJACENT;
    op->epsilon = choose_epsilon(t);
    trial_note(t, index & 1 ? "pairs from halves" : "adjacent pairs");
    uint32_t width = op->head_size * TRIAL_PICK(t, 1, 3, 8);
    choose_tokens(t, width);
    trial_activations(t, &op->x, width);
    if (index & 2)
        op->norm = tensor_make(SLUICE_F32, op->head_size, 1, 1);
    trial_activations(t, &op->turns,
                      index & 4 ? TRIAL_PICK(t, 2, op->head_size / 2, op->head_size - 2) : op->head_size);
    if (!trial_allocate(t, err))
        return false;
    fill_varied(t, &op->x);
    fill_random(&op->norm, 1, &t->random);
    fill_random(&op->turns, 0.7f, &t->random);
    if (!trial_solve(t, err))
        return false;
    trial_allow_rounding(t, &op->x, op->head_size, MANY_ROUNDINGS);
    return true;
}

/* Beyond F16's range, at its edges, and half way between two of its values. */
static void add_awkward_halves(trial *t, const sluice_tensor *x) {
    static const float awkward[] = {1e9f, -70000, 65520, -65519, 3e-6f, -1e-9f, 1 + 0x1p-11f, 1 + 0x3p-11f};
    for (size_t i = 0; i < COUNT_OF(awkward); i++) {
        float *row = tensor_floats(x, random_below(&t->random, x->shape[1]));
        row[trial_one_in(t, 3) ? x->shape[0] - 1 : random_below(&t->random, x->shape[0])] = awkward[i];
    }
}

/* A scale may be one step of F16 off, and a value near the middle between two codes may take either. */
static void allow_block(const float *x, double *tolerances) {
    double step = 0;
    for (size_t i = 0; i < Q8_BLOCK; i++)
        step = MAX(step, MIN(fabsf(x[i]), F16_MAX) / 127.0);
    for (size_t i = 0; step > 0 && i < Q8_BLOCK; i++) {
        double code = MIN(fabsf(x[i]), F16_MAX) / step, slack = MAX(step * 0x1p-10, 0x1p-24);
        bool undecided = fabs(code - floor(code) - 0.5) <= code * 0x1p-11;
        tolerances[i] = (code + 2) * slack + (undecided ? step : 0);
    }
}

static void allow_codes(trial *t, const sluice_tensor *x, const sluice_tensor *cache, const int32_t *slots) {
    size_t size = cache->shape[0];
    for (size_t token = 0; cache->format == SLUICE_Q8_0 && token < t->tokens; token++) {
        size_t slot = (size_t)slots[token],
               first = slot / SLUICE_PAGE_TOKENS * cache->shape[1] + slot % SLUICE_PAGE_TOKENS;
        for (size_t at = 0; at < x->shape[0]; at += Q8_BLOCK)
            allow_block(tensor_floats(x, token) + at,
                        trial_tolerances(t, cache, first + at / size * SLUICE_PAGE_TOKENS) + at % size);
    }
}

/* Every head size, with each format for the keys and each for the values. */
static bool build_kv_store(trial *t, size_t index, sluice_error *err) {
    sluice_kv_store_op *op = &t->op.kv_store;
    uint32_t head_size = head_sizes[index / 4 % HEAD_SIZES], heads = TRIAL_PICK(t, 1, 2, 3);
    if (index % 4)
        head_size = roundup(head_size, Q8_BLOCK);
    choose_tokens(t, head_size * heads);
    uint32_t pages = t->tokens / SLUICE_PAGE_TOKENS + TRIAL_PICK(t, 1, 3);
    trial_activations(t, &op->k, head_size * heads);
    trial_activations(t, &op->v, head_size * heads);
    trial_growing(t, &op->slots, SLUICE_I32, 1, t->tokens);
    op->k_cache =
        tensor_make(index & 1 ? SLUICE_Q8_0 : SLUICE_F16, head_size, SLUICE_PAGE_TOKENS * heads, pages);
    op->v_cache =
        tensor_make(index & 2 ? SLUICE_Q8_0 : SLUICE_F16, head_size, SLUICE_PAGE_TOKENS * heads, pages);
    const int32_t *slots = trial_shuffled(t, pages * SLUICE_PAGE_TOKENS, err);
    if (!slots || !trial_allocate(t, err))
        return false;
    for (size_t token = 0; token < t->tokens; token++)
        *tensor_integers(&op->slots, token) = slots[token];
    fill_varied(t, &op->k);
    fill_varied(t, &op->v);
    add_awkward_halves(t, &op->k);
    add_awkward_halves(t, &op->v);
    if (!trial_solve(t, err))
        return false;
    allow_codes(t, &op->k, &op->k_cache, slots);
    allow_codes(t, &op->v, &op->v_cache, slots);
    return true;
}

/* Experts, and how many each token uses. */
static const uint32_t routers[][2] = {{1, 1},  {4, 4},   {7, 2},    {8, 2},   {33, 1},
                                      {60, 4}, {128, 8}, {160, 17}, {512, 10}};

typedef enum { DISTINCT, WIDE, TIED, ALL_NEGATIVE, MASKED, SOME_NAN, ALL_NAN, LOGIT_STYLES } logit_style;

static float make_logit(trial *t, logit_style style, bool last) {
    float logit = 4 * random_signed(&t->random);
    switch (style) {
    case WIDE:
        return 100 * logit;
    case TIED:
        return floorf(logit / 2);
    case ALL_NEGATIVE:
        return logit - (t->op.route.gating == SLUICE_GATING_SOFTMAX ? 200 : 15);
    case MASKED:
        return last || trial_one_in(t, 8) ? logit : -INFINITY;
    case SOME_NAN:
        return trial_one_in(t, 3) ? copysignf(NAN, logit) : logit;
    case ALL_NAN:
        return NAN;
    default:
        return logit;
    }
}

static bool verify_ids(const trial *t, sluice_error *why) {
    const sluice_route_op *op = &t->op.route;
    for (size_t token = 0; token < t->tokens; token++) {
        const int32_t *ids = tensor_integers(&op->ids, token);
        for (size_t place = 0; place < op->ids.shape[0]; place++) {
            bool valid = (uint32_t)ids[place] < op->logits.shape[0];
            for (size_t earlier = 0; earlier < place; earlier++)
                valid &= ids[earlier] != ids[place];
            if (!valid)
                return FAIL(why, "ids[%zu,%zu] is %d, which is repeated or out of range", place, token,
                            ids[place]);
        }
    }
    return true;
}

/* F32 could rank a chosen expert and another either way. */
static bool close_call(const sluice_route_op *op, size_t token) {
    for (size_t place = 0; sluice_present(&op->bias) && place < op->ids.shape[0]; place++) {
        size_t chosen = (size_t)tensor_integers(&op->ids, token)[place];
        double score = reference_route_score(op, token, chosen);
        const float *logits = tensor_floats(&op->logits, token), *bias = tensor_floats(&op->bias, 0);
        for (size_t other = 0; other < op->logits.shape[0]; other++)
            if ((logits[other] != logits[chosen] || bias[other] != bias[chosen]) &&
                fabs(reference_route_score(op, token, other) - score) < MANY_ROUNDINGS)
                return true;
    }
    return false;
}

/* Every router and style of logits with a softmax, and then with sigmoids. */
static bool build_route(trial *t, size_t index, sluice_error *err) {
    sluice_route_op *op = &t->op.route;
    const uint32_t *router = routers[index / LOGIT_STYLES % COUNT_OF(routers)];
    uint32_t experts = router[0], used = router[1];
    if (index >= COUNT_OF(routers) * LOGIT_STYLES) {
        op->gating = TRIAL_PICK(t, SLUICE_GATING_SIGMOID, SLUICE_GATING_RAW_SIGMOID);
        trial_note(t, op->gating == SLUICE_GATING_SIGMOID ? "sigmoid gating" : "raw sigmoid gating");
        if (!trial_one_in(t, 3))
            op->bias = tensor_make(SLUICE_F32, experts, 1, 1);
    }
    choose_tokens(t, experts);
    trial_activations(t, &op->logits, experts);
    trial_growing(t, &op->ids, SLUICE_I32, used, t->tokens);
    trial_activations(t, &op->weights, used);
    t->verify = verify_ids;
    if (!trial_allocate(t, err))
        return false;
    for (size_t token = 0; token < t->tokens; token++)
        for (size_t i = 0; i < experts; i++)
            tensor_floats(&op->logits, token)[i] =
                make_logit(t, (index + token) % LOGIT_STYLES, i + 1 == experts);
    /* Some are equal, so that scores can tie. */
    for (size_t i = 0; i < op->bias.shape[0]; i++)
        tensor_floats(&op->bias, 0)[i] =
            index % LOGIT_STYLES == TIED && i % 2 ? 0.25f : random_signed(&t->random) / 4;
    if (!trial_solve(t, err))
        return false;
    for (size_t token = 0; token < t->tokens; token++) {
        bool unspecified = (index + token) % LOGIT_STYLES >= SOME_NAN || close_call(op, token);
        for (size_t place = 0; place < used; place++) {
            trial_tolerances(t, &op->ids, token)[place] = unspecified ? INFINITY : 0;
            trial_tolerances(t, &op->weights, token)[place] = unspecified ? INFINITY : MANY_ROUNDINGS;
        }
    }
    return true;
}

/* Every width with no gate, a gate for each value and a gate for each row; then the same in place. */
static bool build_combine(trial *t, size_t index, sluice_error *err) {
    sluice_combine_op *op = &t->op.combine;
    uint32_t width = widths[index / 3 % WIDTHS];
    bool in_place = index >= 3 * WIDTHS;
    choose_tokens(t, width);
    trial_activations(t, &op->x, width);
    if (index % 3)
        trial_activations(t, &op->gate, index % 3 == 1 ? width : 1);
    if (in_place || trial_one_in(t, 2))
        trial_activations(t, &op->residual, width);
    if (in_place)
        trial_in_place(t, &op->out, &op->residual);
    trial_activations(t, &op->out, width);
    op->scale = trial_one_in(t, 3) ? 1 : 50 * random_signed(&t->random);
    if (!trial_allocate(t, err))
        return false;
    fill_varied(t, &op->x);
    fill_random(&op->gate, (float)TRIAL_PICK(t, 2, 2, 100), &t->random);
    fill_random(&op->residual, 1, &t->random);
    if (!trial_solve(t, err))
        return false;
    sluice_tensor residual = op->residual;
    if (in_place)
        residual.buffer = t->operands[t->operand_count - 1].before;
    for (size_t token = 0; token < t->tokens; token++)
        for (size_t i = 0; i < width; i++)
            trial_tolerances(t, &op->out, token)[i] =
                (index % 3 ? MANY_ROUNDINGS : FEW_ROUNDINGS) *
                    fabsf(op->scale * tensor_floats(&op->x, token)[i]) +
                FEW_ROUNDINGS * fabs(tensor_addend(&residual, token, i));
    return true;
}

static bool build_slice(trial *t, size_t index, sluice_error *err) {
    sluice_slice_op *op = &t->op.slice;
    uint32_t pieces = index % 2 ? TRIAL_PICK(t, 2, 3, 16) : 1;
    op->size = widths[index / 2] / pieces + 1;
    op->first = TRIAL_PICK(t, 0, 3, op->size);
    op->period = op->first + op->size + TRIAL_PICK(t, 0, 5, op->size);
    trial_note(t, "%u from %u of every %u", op->size, op->first, op->period);
    choose_tokens(t, op->period * pieces);
    trial_activations(t, &op->x, op->period * pieces);
    trial_activations(t, &op->out, op->size * pieces);
    if (!trial_allocate(t, err))
        return false;
    fill_random(&op->x, 1, &t->random);
    return trial_solve(t, err);
}

const suite embed_suite = {SLUICE_OP_EMBED, .has_weights = true, .cases = WIDTHS, build_embed};
const suite norm_suite = {SLUICE_OP_NORM, .cases = 3 * WIDTHS, build_norm};
const suite rope_suite = {SLUICE_OP_ROPE, .cases = 8 * HEAD_SIZES, build_rope};
const suite kv_store_suite = {SLUICE_OP_KV_STORE, .cases = 12 * HEAD_SIZES, build_kv_store};
const suite route_suite = {SLUICE_OP_ROUTE, .cases = 2 * COUNT_OF(routers) * LOGIT_STYLES, build_route};
const suite combine_suite = {SLUICE_OP_COMBINE, .cases = 6 * WIDTHS, build_combine};
const suite slice_suite = {SLUICE_OP_SLICE, .cases = 2 * WIDTHS, build_slice};
