/* Products with weights, from which linear and experts are made. */
#ifndef SLUICE_VULKAN_PRODUCTS_H
#define SLUICE_VULKAN_PRODUCTS_H

#include "encoder.h"

/* Which matrix each pair of a token and a place meets. All absent for a single matrix. */
typedef struct {
    sluice_tensor ids, slots, weights;
    uint32_t experts;
    sluice_tensor order, tiles; /* for many tokens: room for product_sort to fill */
} product_routing;

/* A token's experts, or 1 if there are no ids. */
static inline uint32_t places_of(const sluice_tensor *ids) {
    return MAX(ids->shape[0], 1);
}

/* out = weight . x + bias + residual, with a row of `out` for each pair. Optional tensors may be left out. */
typedef struct {
    sluice_tensor x; /* a row for each token, or for each pair */
    sluice_tensor weight, bias, residual, out;
    uint32_t tokens;
    product_routing routing;
} product;

/* For few tokens. */
void product_few(encoder *e, const product *m);
/* The same with the activation of `m` and its twin, whose weights product_can_gate. */
void product_few_gated(encoder *e, const product *m, const sluice_tensor *up, const sluice_tensor *up_bias,
                       uint32_t activation);
bool product_can_gate(const sluice_tensor *gate, const sluice_tensor *up);
/* The same with a row of x for each pair, and the weighted sum of a token's pairs in each row of `out`. */
void product_few_summed(encoder *e, const product *m);

/* Activations as block weights meet them. */
typedef struct {
    sluice_tensor codes, scales;
} rounded;

rounded rounded_scratch(encoder *e, uint32_t width, uint32_t rows);
uint64_t rounded_row_bytes(uint32_t width);
/* Takes x, or the activation of x and `up` if that is present, to `floats` if those are, or else to `codes`.
 */
void product_prepare(encoder *e, const sluice_tensor *x, const sluice_tensor *up, uint32_t activation,
                     const rounded *codes, const sluice_tensor *floats);
/* The most rows that a routing's `tiles` need. */
uint32_t product_most_tiles(const encoder *e, uint32_t pairs, uint32_t experts);
void product_sort(encoder *e, const product_routing *r, uint32_t tokens);
/* For many tokens, after product_sort if it is routed. Block weights read `codes` in place of x. */
void product_many(encoder *e, const product *m, const rounded *codes);
/* `m` has a row of x for each pair and no weights: adds them up as product_few_summed does. */
void product_sum(encoder *e, const product *m);

#endif
