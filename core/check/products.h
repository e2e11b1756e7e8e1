/* Inputs for products with weights, and the error that a backend may make in them.
 *
 * For a block format it may round activations to 8 bits: symmetrically, in steps of a 127th of the largest
 * magnitude among those that meet one block of weights. Each rounding error is uniform, so their weighted sum
 * has a known variance. All other arithmetic must be as good as F32, except where the backend's rounding
 * table says that it shortens both factors of each term. */
#ifndef SLUICE_CHECK_PRODUCTS_H
#define SLUICE_CHECK_PRODUCTS_H

#include "check/trial.h"

/* Standard deviations allowed. A right backend goes further about once in 10^11 results. */
enum { DEVIATIONS = 7 };

/* F32 accumulation, as an error in each term. Adding 2,880 terms one by one comes to a quarter of this. */
static const double FLOAT_NOISE = 0x1p-18;

typedef enum {
    INPUTS_EXACT,   /* activations that 8 bits hold exactly, so the result must be right to F32 rounding */
    INPUTS_REAL,    /* any activations, with outliers */
    INPUTS_EXTREME, /* exact too, with weights and activations all at their limits, to overflow narrow sums */
    INPUT_STYLES
} input_style;

/* `block` is the largest among the formats that x will meet. */
void products_fill_activations(trial *t, const sluice_tensor *x, input_style style, uint32_t block);
void products_fill_weights(trial *t, const sluice_tensor *weight, input_style style);

/* The variance of each element of reference_multiply's result. `variance` is that of x, or NULL if x is
 * exact. From malloc. */
double *products_variance(const trial *t, const sluice_tensor *weight, size_t matrix, const double *x,
                          const double *variance, size_t count, sluice_error *err);
/* Sets the tolerances of an output that is a sum of `terms` products, of this variance, and two addends. */
void products_allow(trial *t, const sluice_tensor *out, const double *variance, size_t terms,
                    const sluice_tensor *bias, const sluice_tensor *residual);

#endif
