/* The steps of the reference ops, shared among them and with the estimates of a backend's error. */
#ifndef SLUICE_OPS_REFERENCE_H
#define SLUICE_OPS_REFERENCE_H

#include "ops/ops.h"

static inline float *tensor_floats(const sluice_tensor *tensor, size_t row) {
    return sluice_row(tensor, row, 0);
}

static inline int32_t *tensor_integers(const sluice_tensor *tensor, size_t row) {
    return sluice_row(tensor, row, 0);
}

/* An element of an optional F32 tensor, or 0 if it is absent. */
static inline double tensor_addend(const sluice_tensor *tensor, size_t row, size_t column) {
    return sluice_present(tensor) ? tensor_floats(tensor, row)[column] : 0;
}

static inline uint32_t cache_heads(const sluice_tensor *cache) {
    return cache->shape[1] / SLUICE_PAGE_TOKENS;
}

static inline uint16_t *cache_row(const sluice_tensor *cache, size_t slot, size_t head) {
    return sluice_row(cache, head * SLUICE_PAGE_TOKENS + slot % SLUICE_PAGE_TOKENS,
                      slot / SLUICE_PAGE_TOKENS);
}

static inline size_t attention_slot(const sluice_attention_op *op, int32_t sequence, size_t position) {
    size_t page = (size_t)tensor_integers(&op->pages, sequence)[position / SLUICE_PAGE_TOKENS];
    return page * SLUICE_PAGE_TOKENS + position % SLUICE_PAGE_TOKENS;
}

double reference_dot(const float *weights, const double *x, size_t count);
/* 1 / sqrt(mean(x^2) + epsilon) */
double reference_inverse_rms(const float *x, size_t count, float epsilon);
/* In place. */
void reference_softmax(double *values, size_t count);
/* The listed rows of an F32 tensor, or its first `count` if `rows` is NULL, one after another. From malloc.
 */
double *reference_gather(const sluice_tensor *x, const uint32_t *rows, size_t count, sluice_error *err);
/* One matrix of `weight` times each of `count` vectors. From malloc. */
double *reference_multiply(const sluice_tensor *weight, size_t matrix, const double *x, size_t count,
                           sluice_error *err);

/* The attention weights that a head of the span's token `index` gives to each position up to its own.
 * Returns how many there are. */
size_t reference_attend(const sluice_attention_op *op, const sluice_span *span, int32_t index, uint32_t head,
                        double *weights);

/* The tokens that one matrix of an experts op works on, and the weight of each. */
typedef struct {
    size_t matrix, count;
    uint32_t *tokens;
    double *weights;
} expert_share;

typedef bool expert_visitor(const sluice_experts_op *op, const expert_share *share, double *sums,
                            sluice_error *err);

/* Lets `visit` add each expert's part to a zeroed [width, tokens] array, and returns that. From malloc. */
double *reference_sum_experts(const sluice_experts_op *op, expert_visitor *visit, sluice_error *err);

#endif
