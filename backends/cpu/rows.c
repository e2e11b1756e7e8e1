/* The ops that treat each token's row by itself. */
#include "cpu.h"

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

static const float *optional_row(const sluice_tensor *tensor, size_t row) {
    return sluice_present(tensor) ? sluice_row(tensor, row, 0) : NULL;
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
         row += SLUICE_PAGE_TOKENS, x += cache->shape[0]) {
        void *out = sluice_row(cache, row, slot / SLUICE_PAGE_TOKENS);
        if (cache->format == SLUICE_Q8_0)
            cpu->kernels.narrow_q8_0(x, out, cache->shape[0]);
        else
            cpu->kernels.narrow(x, out, cache->shape[0]);
    }
}

static void kv_store_row(const cpu_device *cpu, const void *argument, size_t row) {
    const sluice_kv_store_op *op = argument;
    const int32_t *slot = sluice_row(&op->slots, row, 0);
    store_heads(cpu, sluice_row(&op->k, row, 0), &op->k_cache, (size_t)*slot);
    store_heads(cpu, sluice_row(&op->v, row, 0), &op->v_cache, (size_t)*slot);
}

/* Leaves the scores of the chosen experts in `best`. */
static void choose_experts(const sluice_route_op *op, const float *logits, int32_t *ids, float *best) {
    const float *bias = optional_row(&op->bias, 0);
    int32_t used = (int32_t)op->ids.shape[0];
    for (int32_t expert = 0; expert < (int32_t)op->logits.shape[0]; expert++) {
        float score = bias ? sigmoid(logits[expert]) + bias[expert] : logits[expert];
        int32_t place = MIN(expert, used - 1);
        if (expert >= used && !(score > best[place]))
            continue;
        for (; place && score > best[place - 1]; place--) {
            best[place] = best[place - 1];
            ids[place] = ids[place - 1];
        }
        best[place] = score;
        ids[place] = expert;
    }
}

static void route_row(const cpu_device *cpu, const void *argument, size_t row) {
    (void)cpu;
    const sluice_route_op *op = argument;
    const float *logits = sluice_row(&op->logits, row, 0);
    int32_t *ids = sluice_row(&op->ids, row, 0);
    float *weights = sluice_row(&op->weights, row, 0), total = 0;
    choose_experts(op, logits, ids, weights);
    for (size_t i = op->ids.shape[0]; i--;) {
        float logit = logits[ids[i]];
        total += weights[i] =
            op->gating == SLUICE_GATING_SOFTMAX ? expf(logit - logits[ids[0]]) : sigmoid(logit);
    }
    for (size_t i = 0; op->gating != SLUICE_GATING_RAW_SIGMOID && i < op->ids.shape[0]; i++)
        weights[i] /= MAX(0x1p-14f, total);
}

static void combine_row(const cpu_device *cpu, const void *argument, size_t row) {
    const sluice_combine_op *op = argument;
    const float *gate = optional_row(&op->gate, row);
    bool whole_row = op->gate.shape[0] == 1;
    cpu->kernels.combine(sluice_row(&op->x, row, 0), whole_row ? NULL : gate,
                         optional_row(&op->residual, row), whole_row ? op->scale * sigmoid(*gate) : op->scale,
                         sluice_row(&op->out, row, 0), op->x.shape[0]);
}

static void slice_row(const cpu_device *cpu, const void *argument, size_t row) {
    (void)cpu;
    const sluice_slice_op *op = argument;
    const float *x = sluice_row(&op->x, row, 0);
    float *out = sluice_row(&op->out, row, 0);
    for (size_t piece = 0; piece < op->out.shape[0] / op->size; piece++)
        memcpy(out + piece * op->size, x + piece * op->period + op->first, op->size * sizeof *out);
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
ROW_OP(combine, x);
ROW_OP(slice, out);
