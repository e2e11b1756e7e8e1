#include "product.h"

#include <cblas.h>

enum {
    FLOAT_DEPTH = 256,
    TASKS_PER_THREAD = 8,
};

/* OpenBLAS wants evenly spaced F32 rows, which neither half-precision weights nor an expert's tokens are. */
struct float_blocks {
    float weights[PRODUCT_ROWS][FLOAT_DEPTH];
    float inputs[PRODUCT_TOKENS][FLOAT_DEPTH];
    float outputs[PRODUCT_TOKENS][PRODUCT_ROWS];
};

const char *product_refusal(const cpu_device *cpu, const sluice_tensor *weights) {
    bool known = weights->format < FORMAT_ID_LIMIT && cpu->kernels.formats[weights->format].dot;
    return known ? NULL : "there are no kernels for this weight format";
}

operand operand_plan(const cpu_device *cpu, const sluice_tensor *weights, const sluice_tensor *x,
                     const operand *earlier, size_t earlier_count, scratch *s) {
    operand o = {.format = &cpu->kernels.formats[weights->format], .width = x->shape[0], .borrowed = true};
    if (o.format->weight_bytes) {
        o.data = x->buffer ? sluice_row(x, 0, 0) : NULL;
        o.stride = x->stride[0];
        return o;
    }
    o.stride = howmany(o.width, STRETCH) * o.format->stretch_bytes;
    while (earlier_count && earlier[earlier_count - 1].format != o.format)
        earlier_count--;
    o.borrowed = earlier_count;
    o.data = o.borrowed ? earlier[earlier_count - 1].data : scratch_take(s, x->shape[1], o.stride);
    return o;
}

void operand_prepare(const operand *o, const sluice_tensor *x, size_t row) {
    if (!o->borrowed)
        o->format->prepare(sluice_row(x, row, 0), o->width, (input_block *)operand_row(o, row));
}

product_rooms product_rooms_plan(const cpu_device *cpu, const operand *operands, size_t count, scratch *s) {
    size_t blocks = 0;
    for (size_t i = 0; i < count; i++)
        if (operands[i].format->weight_bytes)
            blocks = sizeof(struct float_blocks);
    size_t stride = roundup(sizeof(product_room), CACHE_LINE) + blocks;
    return (product_rooms){scratch_take(s, cpu->host->threads, stride), stride};
}

product_room *product_room_of(product_rooms rooms, uint32_t thread) {
    product_room *room = (product_room *)(rooms.data + thread * rooms.stride);
    room->blocks = (struct float_blocks *)((char *)room + roundup(sizeof *room, CACHE_LINE));
    return room;
}

static void multiply_floats(const format_kernels *format, const product *p, struct float_blocks *blocks) {
    for (size_t t = 0; p->add && t < p->tokens; t++)
        memcpy(blocks->outputs[t], p->outputs[t] + p->column, p->rows * sizeof(float));
    for (size_t k = 0; k < p->width; k += FLOAT_DEPTH) {
        size_t depth = MIN(FLOAT_DEPTH, p->width - k);
        for (size_t r = 0; r < p->rows; r++)
            format->widen(p->weights + r * p->stride + k * format->weight_bytes, blocks->weights[r], depth);
        for (size_t t = 0; t < p->tokens; t++)
            memcpy(blocks->inputs[t], (const float *)p->inputs[t] + k, depth * sizeof(float));
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)p->tokens, (int)p->rows, (int)depth, 1,
                    blocks->inputs[0], FLOAT_DEPTH, blocks->weights[0], FLOAT_DEPTH, p->add || k,
                    blocks->outputs[0], PRODUCT_ROWS);
    }
    for (size_t t = 0; t < p->tokens; t++)
        memcpy(p->outputs[t] + p->column, blocks->outputs[t], p->rows * sizeof(float));
}

void product_run(const operand *o, product_room *room, uint32_t tokens, weight_rows rows, size_t column,
                 bool add, const void *next) {
    product p = {.weights = sluice_row(rows.stack, rows.first, rows.matrix),
                 .stride = rows.stack->stride[0],
                 .width = o->width,
                 .rows = rows.count,
                 .tokens = tokens,
                 .inputs = room->inputs,
                 .outputs = room->outputs,
                 .column = column,
                 .add = add,
                 .next = next};
    if (tokens <= o->format->dot_tokens)
        o->format->dot(&p);
    else if (o->format->multiply)
        o->format->multiply(&p);
    else
        multiply_floats(o->format, &p, room->blocks);
}

uint32_t product_task_rows(const cpu_device *cpu, uint32_t rows, size_t jobs) {
    size_t tasks =
        MAX(howmany((size_t)cpu->host->threads * TASKS_PER_THREAD, jobs), howmany(rows, PRODUCT_ROWS));
    return (uint32_t)roundup(howmany(rows, tasks), ROW_MULTIPLE);
}
