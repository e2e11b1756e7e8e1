/* Plain arithmetic in double precision. */
#include "ops/reference.h"

#include "formats/format.h"

#include <math.h>
#include <stdlib.h>

double reference_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

double reference_dot(const float *weights, const double *x, size_t count) {
    /* Separate sums let additions overlap, which is most of the time that a check takes. */
    double sums[8] = {0}, sum = 0;
    size_t i = 0;
    for (; i + COUNT_OF(sums) <= count; i += COUNT_OF(sums))
        for (size_t lane = 0; lane < COUNT_OF(sums); lane++)
            sums[lane] += weights[i + lane] * x[i + lane];
    for (; i < count; i++)
        sum += weights[i] * x[i];
    for (size_t lane = 0; lane < COUNT_OF(sums); lane++)
        sum += sums[lane];
    return sum;
}

double reference_inverse_rms(const float *x, size_t count, float epsilon) {
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (double)x[i] * x[i];
    return 1 / sqrt(squares / (double)count + epsilon);
}

void reference_softmax(double *values, size_t count) {
    double largest = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, values[i]);
    for (size_t i = 0; i < count; i++)
        sum += values[i] = exp(values[i] - largest);
    for (size_t i = 0; i < count; i++)
        values[i] /= sum;
}

double *reference_gather(const sluice_tensor *x, const uint32_t *rows, size_t count, sluice_error *err) {
    size_t width = x->shape[0];
    double *out = allocate(count * width, sizeof *out, err);
    for (size_t row = 0; out && row < count; row++)
        for (size_t i = 0; i < width; i++)
            out[row * width + i] = tensor_floats(x, rows ? rows[row] : row)[i];
    return out;
}

double *reference_multiply(const sluice_tensor *weight, size_t matrix, const double *x, size_t count,
                           sluice_error *err) {
    size_t width = weight->shape[0], rows = weight->shape[1];
    float *decoded = allocate(width, sizeof *decoded, err);
    double *out = decoded ? allocate(count * rows, sizeof *out, err) : NULL;
    for (size_t row = 0; out && row < rows; row++) {
        format_decode_row(weight->format, sluice_row(weight, row, matrix), decoded, width);
        for (size_t vector = 0; vector < count; vector++)
            out[vector * rows + row] = reference_dot(decoded, x + vector * width, width);
    }
    free(decoded);
    return out;
}

double *reference_project(const sluice_tensor *weight, const sluice_tensor *bias, size_t matrix,
                          const double *x, size_t count, sluice_error *err) {
    double *out = reference_multiply(weight, matrix, x, count, err);
    for (size_t i = 0; out && i < count * bias->shape[0]; i++)
        out[i] += tensor_floats(bias, matrix)[i % bias->shape[0]];
    return out;
}
