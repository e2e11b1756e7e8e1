/* Reading the rows of one matrix of a checkpoint, however it is stored. */
#ifndef SLUICE_CONVERT_HF_MATRIX_H
#define SLUICE_CONVERT_HF_MATRIX_H

#include "weights/safetensors.h"

enum { MXFP4_BLOCK = 32 };

typedef struct {
    const safetensor *values;
    const safetensor *scales; /* for FP8 and MXFP4 */
    uint32_t index;           /* among the matrices of these tensors */
    uint32_t columns, rows;   /* as it is read */
    uint32_t scale_block[2];  /* for FP8: the columns and rows that share a scale */
    bool transposed;
} hf_matrix;

/* `count` rows, `step` apart. */
typedef struct {
    uint32_t first, count, step;
} row_run;

/* Any thread may read, with scratch memory of its own. */
bool hf_matrix_read(const hf_matrix *matrix, row_run run, buffer *scratch, float *out, sluice_error *err);
/* The rows of an MXFP4 matrix as GGUF's blocks, which hold the same values. */
bool hf_matrix_repack(const hf_matrix *matrix, row_run run, buffer *scratch, uint8_t *out, sluice_error *err);
/* Threads read out of order, which the kernel's own read-ahead would not follow. */
void hf_matrix_request(const hf_matrix *matrix, row_run run);

#endif
