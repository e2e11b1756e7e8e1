/* The error model of linear and experts. */
#include "check/products.h"

#include <math.h>
#include <stdlib.h>

enum { LIMIT = 127, SMALLEST_BLOCK = 32 };

static void fill_exact(trial *t, float *x, size_t width, uint32_t block) {
    float step = 0;
    for (size_t i = 0; i < width; i++) {
        if (i % MAX(block, SMALLEST_BLOCK) == 0)
            step = (float)TRIAL_PICK(t, 1, 2, 4) / 128;
        x[i] = step * (float)((int)random_below(&t->random, 2 * LIMIT + 1) - LIMIT);
        if (i % SMALLEST_BLOCK == SMALLEST_BLOCK - 1)
            x[i - random_below(&t->random, SMALLEST_BLOCK)] = step * (trial_one_in(t, 2) ? LIMIT : -LIMIT);
    }
}

static void fill_real(trial *t, float *x, size_t width) {
    float size = (float)TRIAL_PICK(t, 1, 64, 128, 128, 512) / 64;
    for (size_t i = 0; i < width; i++)
        x[i] = size * random_signed(&t->random);
    if (trial_one_in(t, 4))
        x[random_below(&t->random, width)] *= 30;
}

/* All at the upper limit, all at the lower, or runs of both. */
static void fill_limits(float *x, size_t width, size_t token) {
    for (size_t i = 0; i < width; i++)
        x[i] = (token % 3 == 1 || (token % 3 == 2 && i / 16 % 3 == 0) ? -LIMIT : LIMIT) / 128.0f;
}

/* A scale of 0 must not be divided by. */
static void add_zeros(trial *t, float *x, size_t width, uint32_t block) {
    size_t zeros = MAX(block, SMALLEST_BLOCK);
    if (t->tokens > 1 && trial_one_in(t, 10))
        memset(x, 0, width * sizeof *x);
    else if (width > zeros && trial_one_in(t, 10))
        memset(x + random_below(&t->random, width / zeros) * zeros, 0, zeros * sizeof *x);
}

void products_fill_activations(trial *t, const sluice_tensor *x, input_style style, uint32_t block) {
    static const char *const notes[INPUT_STYLES] = {"exact activations", "real activations", "extreme codes"};
    trial_note(t, "%s", notes[style]);
    t->terms_alike = style == INPUTS_EXTREME;
    for (size_t token = 0; token < x->shape[1]; token++) {
        float *row = tensor_floats(x, token);
        if (style == INPUTS_EXACT)
            fill_exact(t, row, x->shape[0], block);
        else if (style == INPUTS_REAL)
            fill_real(t, row, x->shape[0]);
        else
            fill_limits(row, x->shape[0], token);
        add_zeros(t, row, x->shape[0], block);
    }
}

void products_fill_weights(trial *t, const sluice_tensor *weight, input_style style) {
    if (style == INPUTS_EXTREME && format_find(weight->format)->block > 1)
        fill_extreme(weight, 0.5f);
    else
        fill_random(weight, 1 / sqrtf((float)weight->shape[0]), &t->random);
}

/* Of each activation in one block. */
static double rounding_variance(const double *x, size_t block) {
    double step = 0, worst = 0;
    for (size_t i = 0; i < block; i++)
        step = MAX(step, fabs(x[i]) / LIMIT);
    for (size_t i = 0; step && worst < 1e-9 && i < block; i++)
        worst = fabs(x[i] / step - rint(x[i] / step));
    return worst < 1e-9 ? 0 : step * step / 12;
}

static float *squared_weights(const sluice_tensor *weight, size_t matrix, sluice_error *err) {
    size_t width = weight->shape[0], rows = weight->shape[1];
    float *squares = allocate(width * rows, sizeof *squares, err);
    for (size_t row = 0; squares && row < rows; row++)
        format_decode_row(weight->format, sluice_row(weight, row, matrix), squares + row * width, width);
    for (size_t i = 0; squares && i < width * rows; i++)
        squares[i] *= squares[i];
    return squares;
}

/* Errors that all point one way add up to a share of the result. Allowing DEVIATIONS roundings of it covers
 * the five that lie between an expert's input and its output: of three matrices, x and the hidden values. */
static double *add_common_rounding(const trial *t, const sluice_tensor *weight, size_t matrix,
                                   const double *x, size_t count, double *variance, sluice_error *err) {
    double *sums = reference_multiply(weight, matrix, x, count, err);
    for (size_t i = 0; sums && i < count * weight->shape[1]; i++)
        sums[i] = variance[i] + pow(t->rounding * sums[i], 2);
    free(variance);
    return sums;
}

double *products_variance(const trial *t, const sluice_tensor *weight, size_t matrix, const double *x,
                          const double *variance, size_t count, sluice_error *err) {
    size_t elements = count * weight->shape[0], block = format_find(weight->format)->block;
    sluice_tensor squares = tensor_make(SLUICE_F32, weight->shape[0], weight->shape[1], 1);
    squares.buffer = squared_weights(weight, matrix, err);
    double *noise = squares.buffer ? allocate(elements, sizeof *noise, err) : NULL;
    /* Each of two factors has an error that is uniform, and at most t->rounding of it. */
    double relative = FLOAT_NOISE * FLOAT_NOISE + 2 * t->rounding * t->rounding / 3;
    for (size_t start = 0; noise && start < elements; start += block) {
        double rounding = block > 1 ? rounding_variance(x + start, block) : 0;
        for (size_t i = start; i < start + block; i++)
            noise[i] = rounding + x[i] * x[i] * relative + (variance ? variance[i] : 0);
    }
    double *result = noise ? reference_multiply(&squares, 0, noise, count, err) : NULL;
    free(squares.buffer);
    free(noise);
    return result && t->rounding && t->terms_alike
               ? add_common_rounding(t, weight, matrix, x, count, result, err)
               : result;
}

void products_allow(trial *t, const sluice_tensor *out, const double *variance, size_t terms,
                    const sluice_tensor *bias, const sluice_tensor *residual) {
    /* When terms are alike, as extreme ones are, every addition can round the same way. */
    double drift = (double)(terms + 16) * 0x1p-25;
    for (size_t token = 0; token < out->shape[1]; token++) {
        double *tolerances = trial_tolerances(t, out, token);
        for (size_t i = 0; i < out->shape[0]; i++) {
            double size = fabsf(tensor_floats(out, token)[i]) + fabs(tensor_addend(bias, 0, i)) +
                          fabs(tensor_addend(residual, token, i));
            tolerances[i] = DEVIATIONS * sqrt(*variance++) + drift * size;
        }
    }
}
