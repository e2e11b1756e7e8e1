/* Products of weights in any format with activations: what the linear and experts ops are made of. */
#ifndef SLUICE_CPU_PRODUCT_H
#define SLUICE_CPU_PRODUCT_H

#include "cpu.h"

/* The most that one call to product_run may take. */
enum { PRODUCT_TOKENS = 512, PRODUCT_ROWS = 256 };

/* Rows of activations in the form that one weight format multiplies. */
typedef struct {
    const format_kernels *format;
    uint32_t width;
    bool borrowed; /* another operand's, which prepares them */
    const char *data;
    size_t stride;
} operand;

/* NULL if there are kernels for the weights' format. */
const char *product_refusal(const cpu_device *cpu, const sluice_tensor *weights);

/* The operand that `weights` need for the rows of `x`. Shares the memory of an earlier one where it can. */
operand operand_plan(const cpu_device *cpu, const sluice_tensor *weights, const sluice_tensor *x,
                     const operand *earlier, size_t earlier_count, scratch *s);
void operand_prepare(const operand *o, const sluice_tensor *x, size_t row);

static inline const void *operand_row(const operand *o, size_t row) {
    return o->data + row * o->stride;
}

/* One thread's room for the arguments and the work of a product. */
typedef struct {
    const void *inputs[PRODUCT_TOKENS];
    float *outputs[PRODUCT_TOKENS];
    struct float_blocks *blocks;
} product_room;

typedef struct {
    char *data;
    size_t stride;
} product_rooms;

product_rooms product_rooms_plan(const cpu_device *cpu, const operand *operands, size_t count, scratch *s);
product_room *product_room_of(product_rooms rooms, uint32_t thread);

/* Rows of one matrix of a stack. */
typedef struct {
    const sluice_tensor *stack;
    size_t matrix;
    uint32_t first, count;
} weight_rows;

/* Multiplies the room's first `tokens` inputs into its outputs, from `column` on. `next` is a hint, or NULL.
 */
void product_run(const operand *o, product_room *room, uint32_t tokens, weight_rows rows, size_t column,
                 bool add, const void *next);

/* How many of a matrix's rows to give each task, when `jobs` such matrices are shared among the threads. */
uint32_t product_task_rows(const cpu_device *cpu, uint32_t rows, size_t jobs);

#endif
