/* Backends change kernels with the number of tokens, so a sample covers each class of that. Each format
 * starts at another case, so that together they cover more shapes. */
#include "check/sample.h"

enum { FEW_TOKENS = 32, STEP = 37 };

/* In operations, with a byte of any operand counting as several. */
static const double CHEAP = 3e6, OPERATIONS_PER_BYTE = 4;

typedef struct {
    size_t taken, cheapest;
    double least_effort;
} token_class;

kernel_kind kernel_kind_of(const sluice_op *op) {
    switch (op->kind) {
    case SLUICE_OP_EMBED:
        return (kernel_kind){op->kind, op->embed.table.format, 0};
    case SLUICE_OP_LINEAR:
        return (kernel_kind){op->kind, op->linear.projections[0].weight.format, 0};
    case SLUICE_OP_EXPERTS:
        return (kernel_kind){op->kind, op->experts.gate.format, 0};
    case SLUICE_OP_KV_STORE:
        return (kernel_kind){op->kind, op->kv_store.k_cache.format, 0};
    case SLUICE_OP_ATTENTION:
        return (kernel_kind){op->kind, op->attention.k_cache.format, op->attention.k_cache.shape[0]};
    case SLUICE_OP_DELTA:
        return (kernel_kind){op->kind, 0, op->delta.norm.shape[0]};
    default:
        return (kernel_kind){op->kind, 0, 0};
    }
}

static double effort(const trial *t) {
    const sluice_tensor *cache = &t->op.attention.k_cache;
    uint32_t depth = t->op.kind == SLUICE_OP_ATTENTION ? cache->shape[2] * SLUICE_PAGE_TOKENS / 2 : 0;
    double sum = op_describe(t->op.kind)->cost(&t->op, depth).operations;
    for (size_t i = 0; i < t->operand_count; i++)
        sum += OPERATIONS_PER_BYTE * (double)tensor_bytes(t->operands[i].tensor);
    return sum;
}

/* Visits every case once, in strides. */
static size_t case_at(const suite *s, size_t start, size_t turn) {
    return (start + turn * (s->cases % STEP ? STEP : STEP + 4)) % s->cases;
}

static sample choose(const suite *s, const format_info *format, size_t each, const kernel_kind *like) {
    token_class classes[SAMPLE_CLASSES] = {0};
    sample chosen = {0};
    for (size_t turn = 0; turn < s->cases; turn++) {
        size_t index = case_at(s, format ? format->id : 0, turn);
        trial t;
        trial_shape(&t, s, format, index);
        double needed = effort(&t);
        token_class *c = &classes[(t.tokens > 1) + (t.tokens > FEW_TOKENS)];
        bool unlike = like && !kernel_kinds_equal(*like, kernel_kind_of(&t.op));
        trial_free(&t);
        if (unlike)
            continue;
        if (!c->least_effort || needed < c->least_effort)
            *c = (token_class){c->taken, index, needed};
        if (needed <= CHEAP && c->taken < each) {
            chosen.cases[chosen.count++] = index;
            c->taken++;
        }
    }
    for (const token_class *c = classes; c < classes + SAMPLE_CLASSES; c++)
        if (!c->taken && c->least_effort)
            chosen.cases[chosen.count++] = c->cheapest;
    return chosen;
}

sample sample_choose(const suite *s, const format_info *format, size_t each, const kernel_kind *like) {
    sample chosen = choose(s, format, each, like);
    return chosen.count ? chosen : choose(s, format, each, NULL);
}
