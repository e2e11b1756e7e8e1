/* The ops that treat each token's row by itself. */
#include "cpu.h"

#include <math.h>

enum { VALUES_PER_TASK = 16384 };

typedef struct {
    const cpu_device *cpu;
    size_t rows, per_task;
    row_task *task;
    const void *argument;
} row_loop;

static void run_rows(void *argument, size_t index, uint32_t thread) {
    (void)thread;
    const row_loop *loop = argument;
    for (size_t row = index * loop->per_task; row < MIN(loop->rows, (index + 1) * loop->per_task); row++)
        loop->task(loop->cpu, loop->argument, row);
}

void parallel_rows(const cpu_device *cpu, size_t rows, size_t width, row_task *task, const void *argument) {
    row_loop loop = {cpu, rows, howmany(VALUES_PER_TASK, width), task, argument};
    parallel_for(cpu, howmany(rows, loop.per_task), run_rows, &loop);
}

static void embed_row(const cpu_device *cpu, const void *argument, size_t row) {
    const sluice_embed_op *op = argument;
    const int32_t *id = sluice_row(&op->ids, row, 0);
    cpu->host->decode_row(op->table.format, sluice_row(&op->table, (size_t)*id, 0),
                          sluice_row(&op->out, row, 0), op->out.shape[0]);
}

static void norm_row(const cpu_device *cpu, const void *argument, size_t row) {
    const sluice_norm_op *op = argument;
    cpu->kernels.norm(sluice_row(&op->x, row, 0), sluice_row(&op->weight, 0, 0), op->epsilon,
                      sluice_row(&op->out, row, 0), op->x.shape[0]);
}

static void rope_row(const cpu_device *cpu, const void *argument, size_t row) {
    const sluice_rope_op *op = argument;
    float *x = sluice_row(&op->x, row, 0);
    for (float *head = x; head < x + op->x.shape[0]; head += op->head_size) {
        if (sluice_present(&op->norm))
            cpu->kernels.norm(head, sluice_row(&op->norm, 0, 0), op->epsilon, head, op->head_size);
        cpu->kernels.rotate(head, sluice_row(&op->turns, row, 0), op->turns.shape[0] / 2, op->pairs);
    }
}

static void store_heads(const cpu_device *cpu, const float *x, const sluice_tensor *cache, size_t slot) {
    for (size_t row = slot % SLUICE_PAGE_TOKENS; row < cache->shape[1];
         row += SLUICE_PAGE_TOKENS, x += cache->shape[0])
        cpu->kernels.narrow(x, sluice_row(cache, row, slot / SLUICE_PAGE_TOKENS), cache->shape[0]);
}

static void kv_store_row(const cpu_device *cpu, const void *argument, size_t row) {
    const sluice_kv_store_op *op = argument;
    const int32_t *slot = sluice_row(&op->slots, row, 0);
    store_heads(cpu, sluice_row(&op->k, row, 0), &op->k_cache, (size_t)*slot);
    store_heads(cpu, sluice_row(&op->v, row, 0), &op->v_cache, (size_t)*slot);
}

static void route_row(const cpu_device *cpu, const void *argument, size_t row) {
    (void)cpu;
    const sluice_route_op *op = argument;
    const float *logits = sluice_row(&op->logits, row, 0);
    int32_t *ids = sluice_row(&op->ids, row, 0), used = (int32_t)op->ids.shape[0];
    float *best = sluice_row(&op->weights, row, 0), total = 0;
    for (int32_t expert = 0; expert < (int32_t)op->logits.shape[0]; expert++) {
        int32_t place = MIN(expert, used - 1);
        if (expert >= used && !(logits[expert] > best[place]))
            continue;
        for (; place && logits[expert] > best[place - 1]; place--) {
            best[place] = best[place - 1];
            ids[place] = ids[place - 1];
        }
        best[place] = logits[expert];
        ids[place] = expert;
    }
    for (int32_t i = used - 1; i >= 0; i--) {
        best[i] = expf(best[i] - best[0]);
        total += best[i];
    }
    for (int32_t i = 0; i < used; i++)
        best[i] /= total;
}

/* Defines an op that runs NAME_row over the rows of one of its tensors. */
#define ROW_OP(name, tensor)                                                                           \
    static void run_##name(const cpu_device *cpu, const sluice_op *op) {                               \
        parallel_rows(cpu, op->name.tensor.shape[1], op->name.tensor.shape[0], name##_row, &op->name); \
    }                                                                                                  \
    const cpu_op cpu_##name = {.run = run_##name}

ROW_OP(embed, out);
ROW_OP(norm, x);
ROW_OP(rope, x);
ROW_OP(kv_store, k);
ROW_OP(route, logits);
