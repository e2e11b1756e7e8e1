/* Choosing a few cheap cases of a suite, for slow devices and for checks that must be short. */
#ifndef SLUICE_CHECK_SAMPLE_H
#define SLUICE_CHECK_SAMPLE_H

#include "check/trial.h"

enum { SAMPLE_MOST_CASES = 18 };

typedef struct {
    size_t count, cases[SAMPLE_MOST_CASES];
} sample;

/* What decides which kernel a backend runs for an op, apart from the number of tokens. */
typedef struct {
    sluice_op_kind op;
    uint32_t format;    /* of its first weights or of its keys; else 0 */
    uint32_t head_size; /* of attention and delta; else 0 */
} kernel_kind;

kernel_kind kernel_kind_of(const sluice_op *op);

static inline bool kernel_kinds_equal(kernel_kind a, kernel_kind b) {
    return a.op == b.op && a.format == b.format && a.head_size == b.head_size;
}

enum { SAMPLE_CLASSES = 3, SAMPLE_MOST_PER_CLASS = SAMPLE_MOST_CASES / SAMPLE_CLASSES };

/* Up to `each` cases of one token, of a few and of many. If some cases are `like` a kernel, it takes only
 * those; that may be NULL. */
sample sample_choose(const suite *s, const format_info *format, size_t each, const kernel_kind *like);

#endif
