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

static inline void *cache_row(const sluice_tensor *cache, size_t slot, size_t head) {
    return sluice_row(cache, head * SLUICE_PAGE_TOKENS + slot % SLUICE_PAGE_TOKENS,
                      slot / SLUICE_PAGE_TOKENS);
}

static inline size_t attention_slot(const sluice_attention_op *op, int32_t sequence, size_t position) {
    size_t page = (size_t)tensor_integers(&op->pages, sequence)[position / SLUICE_PAGE_TOKENS];
    return page * SLUICE_PAGE_TOKENS + position % SLUICE_PAGE_TOKENS;
}

/* The earliest position that `position` sees. */
static inline size_t attention_first(const sluice_attention_op *op, size_t position) {
    return op->window && position >= op->window ? position + 1 - op->window : 0;
}

double reference_sigmoid(double x);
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

/* One head's key or value, to a row of a cache. */
void reference_store_head(const float *x, const sluice_tensor *cache, void *row);

/* The attention weights that a head of the span's token `index` gives to each position that it sees,
 * and then to the sink if there is one. Returns how many there are. `decoded` is room for one head. */
size_t reference_attend(const sluice_attention_op *op, const sluice_span *span, int32_t index, uint32_t head,
                        float *decoded, double *weights);

/* What an expert is ranked by. */
double reference_route_score(const sluice_route_op *op, size_t token, size_t expert);

/* An activation is reference_gate(g) * u, once reference_limit has adjusted g and u. */
void reference_limit(sluice_activation activation, double *g, double *u);
double reference_gate(sluice_activation activation, double g);
/* reference_multiply, plus that matrix's row of an optional bias. */
double *reference_project(const sluice_tensor *weight, const sluice_tensor *bias, size_t matrix,
                          const double *x, size_t count, sluice_error *err);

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
