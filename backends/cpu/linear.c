/* The linear op: quantises the input once per weight format, then shares out blocks of tokens and rows. */
#include "product.h"

typedef struct {
    const sluice_linear_op *op;
    operand operands[SLUICE_MAX_PROJECTIONS];
    product_rooms rooms;
    uint32_t task_tokens, task_rows;
    size_t tasks_per_block; /* of tokens */
} linear_job;

static void plan(linear_job *job, const cpu_device *cpu, const sluice_linear_op *op, scratch *s) {
    job->op = op;
    for (size_t i = 0; i < op->count; i++)
        job->operands[i] = operand_plan(cpu, &op->projections[i].weight, &op->x, job->operands, i, s);
    job->rooms = product_rooms_plan(cpu, job->operands, op->count, s);
}

static const char *accepts(const cpu_device *cpu, const sluice_op *op, scratch *s) {
    for (size_t i = 0; i < op->linear.count; i++) {
        const char *refusal = product_refusal(cpu, &op->linear.projections[i].weight);
        if (refusal)
            return refusal;
    }
    plan(&(linear_job){0}, cpu, &op->linear, s);
    return NULL;
}

static void prepare_row(const cpu_device *cpu, const void *argument, size_t row) {
    (void)cpu;
    const linear_job *job = argument;
    for (size_t i = 0; i < job->op->count; i++)
        operand_prepare(&job->operands[i], &job->op->x, row);
}

/* Starts a piece of an output row as its residual plus its bias. False if it has neither. */
static bool start_output(const sluice_projection *p, size_t token, weight_rows rows) {
    float *out = (float *)sluice_row(&p->out, token, 0) + rows.first;
    bool residual = sluice_present(&p->residual);
    if (residual)
        memcpy(out, (const float *)sluice_row(&p->residual, token, 0) + rows.first, rows.count * sizeof *out);
    if (!sluice_present(&p->bias))
        return residual;
    const float *bias = (const float *)sluice_row(&p->bias, 0, 0) + rows.first;
    for (size_t i = 0; i < rows.count; i++)
        out[i] = residual ? out[i] + bias[i] : bias[i];
    return true;
}

static void multiply_task(void *argument, size_t index, uint32_t thread) {
    const linear_job *job = argument;
    uint32_t first_token = (uint32_t)(index / job->tasks_per_block) * job->task_tokens;
    uint32_t tokens = MIN(job->task_tokens, job->op->x.shape[1] - first_token);
    const sluice_projection *p = job->op->projections;
    for (index %= job->tasks_per_block; index >= howmany(p->out.shape[0], job->task_rows); p++)
        index -= howmany(p->out.shape[0], job->task_rows);
    uint32_t first_row = (uint32_t)index * job->task_rows;
    weight_rows rows = {&p->weight, 0, first_row, MIN(job->task_rows, p->out.shape[0] - first_row)};

    const operand *o = &job->operands[p - job->op->projections];
    product_room *room = product_room_of(job->rooms, thread);
    bool started = false;
    for (uint32_t t = 0; t < tokens; t++) {
        room->inputs[t] = operand_row(o, first_token + t);
        room->outputs[t] = sluice_row(&p->out, first_token + t, 0);
        started = start_output(p, first_token + t, rows);
    }
    product_run(o, room, tokens, rows, first_row, started, NULL);
}

static void run(const cpu_device *cpu, const sluice_op *any) {
    const sluice_linear_op *op = &any->linear;
    linear_job job = {0};
    scratch s = scratch_of(any);
    plan(&job, cpu, op, &s);
    uint32_t tokens = op->x.shape[1], blocks = howmany(tokens, PRODUCT_TOKENS), rows = 0;
    parallel_rows(cpu, tokens, op->x.shape[0], prepare_row, &job);

    for (size_t i = 0; i < op->count; i++)
        rows += op->projections[i].out.shape[0];
    job.task_tokens = howmany(tokens, blocks);
    job.task_rows = product_task_rows(cpu, rows, blocks);
    for (size_t i = 0; i < op->count; i++)
        job.tasks_per_block += howmany(op->projections[i].out.shape[0], job.task_rows);
    parallel_for(cpu, howmany(tokens, job.task_tokens) * job.tasks_per_block, multiply_task, &job);
}

const cpu_op cpu_linear = {accepts, run};
