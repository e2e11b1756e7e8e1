/* The experts op, as a grouped product.
 *
 * Tokens are sorted by expert and quantised once. They then go through in waves whose hidden activations stay
 * in cache: first gate, up and the activation, shared out by expert, then down, shared out by output column.
 * A column's task adds its experts in order, so sums need no locks and do not depend on timing. */
#include "product.h"

enum { WAVE_BYTES = 6 << 20 };
enum { GATE, UP, DOWN, PRODUCTS };

typedef struct {
    uint32_t token;
    float weight;
} assignment;

/* Consecutive assignments to one matrix of the stacks, few enough for one product. */
typedef struct {
    uint32_t matrix, first, count;
} segment;

typedef struct {
    const cpu_device *cpu;
    const sluice_experts_op *op;
    operand operands[PRODUCTS];
    product_rooms rooms;
    float (*ups)[PRODUCT_TOKENS][PRODUCT_ROWS]; /* one for each thread */
    sluice_tensor hidden;                       /* a row for each assignment of a wave */
    uint32_t *ends;                             /* of each matrix's assignments */
    assignment *assignments;
    segment *segments;
    size_t segment_count;

    const segment *wave;
    size_t wave_count;
    uint32_t task_rows;
} experts_job;

static void plan(experts_job *job, const cpu_device *cpu, const sluice_experts_op *op, scratch *s) {
    uint32_t hidden = op->gate.shape[1], matrices = op->gate.shape[2];
    size_t assignments = (size_t)op->x.shape[1] * MAX(op->ids.shape[0], 1);
    size_t stride = hidden * sizeof(float) + CACHE_LINE; /* rows then fall in different cache sets */
    size_t wave = MIN(assignments, MAX(PRODUCT_TOKENS, WAVE_BYTES / stride));
    *job = (experts_job){.cpu = cpu, .op = op};
    job->hidden = (sluice_tensor){
        .buffer = scratch_take(s, wave, stride), .shape = {hidden, (uint32_t)wave, 1}, .stride = {stride}};
    job->operands[GATE] = operand_plan(cpu, &op->gate, &op->x, NULL, 0, s);
    job->operands[UP] = operand_plan(cpu, &op->up, &op->x, &job->operands[GATE], 1, s);
    job->operands[DOWN] = operand_plan(cpu, &op->down, &job->hidden, NULL, 0, s);
    job->rooms = product_rooms_plan(cpu, job->operands, PRODUCTS, s);
    job->ups = scratch_take(s, cpu->host->threads, sizeof *job->ups);
    job->ends = scratch_take(s, matrices, sizeof *job->ends);
    job->assignments = scratch_take(s, assignments, sizeof *job->assignments);
    job->segments = scratch_take(s, matrices + assignments / PRODUCT_TOKENS, sizeof *job->segments);
}

static const char *accepts(const cpu_device *cpu, const sluice_op *op, scratch *s) {
    const sluice_tensor *stacks[PRODUCTS] = {&op->experts.gate, &op->experts.up, &op->experts.down};
    for (size_t i = 0; i < PRODUCTS; i++)
        if (product_refusal(cpu, stacks[i]))
            return product_refusal(cpu, stacks[i]);
    plan(&(experts_job){0}, cpu, &op->experts, s);
    return NULL;
}

/* Steps ends[matrix] past each assignment, and with `place` also stores it there. */
static void visit_assignments(const experts_job *job, bool place) {
    const sluice_experts_op *op = job->op;
    bool routed = sluice_present(&op->ids);
    const int32_t *slots = sluice_present(&op->slots) ? sluice_row(&op->slots, 0, 0) : NULL;
    for (uint32_t token = 0; token < op->x.shape[1]; token++) {
        const int32_t *ids = routed ? sluice_row(&op->ids, token, 0) : &(const int32_t){0};
        const float *weights = routed ? sluice_row(&op->weights, token, 0) : &(const float){1};
        for (size_t k = 0; k < MAX(op->ids.shape[0], 1); k++) {
            int32_t matrix = slots ? slots[ids[k]] : ids[k];
            if (matrix < 0)
                continue;
            if (place)
                job->assignments[job->ends[matrix]] = (assignment){token, weights[k]};
            job->ends[matrix]++;
        }
    }
}

static void sort_assignments(experts_job *job) {
    uint32_t matrices = job->op->gate.shape[2], first = 0;
    memset(job->ends, 0, matrices * sizeof *job->ends);
    visit_assignments(job, false);
    for (uint32_t matrix = 0; matrix < matrices; matrix++) {
        uint32_t left = job->ends[matrix];
        job->ends[matrix] = first;
        for (uint32_t pieces = howmany(left, PRODUCT_TOKENS); pieces; pieces--) {
            uint32_t count = left / pieces;
            job->segments[job->segment_count++] = (segment){matrix, first, count};
            first += count;
            left -= count;
        }
    }
    visit_assignments(job, true);
}

/* The first row's task also sorts, while the other threads go on. */
static void prepare_token(const cpu_device *cpu, const void *argument, size_t token) {
    (void)cpu;
    experts_job *job = (experts_job *)argument;
    const sluice_experts_op *op = job->op;
    if (!token)
        sort_assignments(job);
    operand_prepare(&job->operands[GATE], &op->x, token);
    operand_prepare(&job->operands[UP], &op->x, token);
    size_t bytes = op->out.shape[0] * sizeof(float);
    if (sluice_present(&op->residual))
        memcpy(sluice_row(&op->out, token, 0), sluice_row(&op->residual, token, 0), bytes);
    else
        memset(sluice_row(&op->out, token, 0), 0, bytes);
}

static weight_rows task_rows(const experts_job *job, const sluice_tensor *stack, const segment *seg,
                             size_t piece) {
    uint32_t first = (uint32_t)piece * job->task_rows;
    return (weight_rows){stack, seg->matrix, first, MIN(job->task_rows, stack->shape[1] - first)};
}

/* `out` is where the result of the first of the rows lies. */
static void add_bias(const experts_job *job, const sluice_tensor *bias, weight_rows rows, float weight,
                     float *out) {
    if (sluice_present(bias))
        job->cpu->kernels.combine((float *)sluice_row(bias, rows.matrix, 0) + rows.first, NULL, out, weight,
                                  out, rows.count);
}

static void hidden_task(void *argument, size_t index, uint32_t thread) {
    const experts_job *job = argument;
    const sluice_experts_op *op = job->op;
    size_t pieces = howmany(op->gate.shape[1], job->task_rows);
    const segment *seg = &job->wave[index / pieces];
    const assignment *assigned = job->assignments + seg->first;
    weight_rows rows = task_rows(job, &op->gate, seg, index % pieces);
    product_room *room = product_room_of(job->rooms, thread);
    size_t first = seg->first - job->wave->first;

    for (uint32_t t = 0; t < seg->count; t++) {
        room->inputs[t] = operand_row(&job->operands[GATE], assigned[t].token);
        room->outputs[t] = sluice_row(&job->hidden, first + t, 0);
    }
    product_run(&job->operands[GATE], room, seg->count, rows, rows.first, false,
                sluice_row(&op->up, rows.first, rows.matrix));
    for (uint32_t t = 0; t < seg->count; t++) {
        room->inputs[t] = operand_row(&job->operands[UP], assigned[t].token);
        room->outputs[t] = job->ups[thread][t];
    }
    rows.stack = &op->up;
    product_run(&job->operands[UP], room, seg->count, rows, 0, false, NULL);
    for (uint32_t t = 0; t < seg->count; t++) {
        float *gate = (float *)sluice_row(&job->hidden, first + t, 0) + rows.first, *up = job->ups[thread][t];
        add_bias(job, &op->gate_bias, rows, 1, gate);
        add_bias(job, &op->up_bias, rows, 1, up);
        job->cpu->kernels.activate(op->activation, gate, up, assigned[t].weight, rows.count);
    }
}

static void prepare_hidden(const cpu_device *cpu, const void *argument, size_t row) {
    (void)cpu;
    const experts_job *job = argument;
    operand_prepare(&job->operands[DOWN], &job->hidden, row);
}

static void down_task(void *argument, size_t piece, uint32_t thread) {
    const experts_job *job = argument;
    const sluice_experts_op *op = job->op;
    product_room *room = product_room_of(job->rooms, thread);
    for (const segment *seg = job->wave, *last = seg + job->wave_count - 1; seg <= last; seg++) {
        for (uint32_t t = 0; t < seg->count; t++) {
            room->inputs[t] = operand_row(&job->operands[DOWN], seg->first - job->wave->first + t);
            room->outputs[t] = sluice_row(&op->out, job->assignments[seg->first + t].token, 0);
        }
        weight_rows rows = task_rows(job, &op->down, seg, piece);
        product_run(&job->operands[DOWN], room, seg->count, rows, rows.first, true,
                    seg < last ? sluice_row(&op->down, rows.first, seg[1].matrix) : NULL);
        for (uint32_t t = 0; t < seg->count; t++)
            add_bias(job, &op->down_bias, rows, job->assignments[seg->first + t].weight,
                     room->outputs[t] + rows.first);
    }
}

static void run(const cpu_device *cpu, const sluice_op *any) {
    const sluice_experts_op *op = &any->experts;
    uint32_t width = op->x.shape[0], hidden = op->gate.shape[1];
    experts_job job;
    scratch s = scratch_of(any);
    plan(&job, cpu, op, &s);
    parallel_rows(cpu, op->x.shape[1], width, prepare_token, &job);

    const segment *end = job.segments + job.segment_count;
    for (job.wave = job.segments; job.wave < end; job.wave += job.wave_count) {
        uint32_t rows = job.wave->count;
        for (job.wave_count = 1;
             job.wave + job.wave_count < end && rows + job.wave[job.wave_count].count <= job.hidden.shape[1];)
            rows += job.wave[job.wave_count++].count;
        job.task_rows = product_task_rows(cpu, hidden, job.wave_count);
        parallel_for(cpu, job.wave_count * howmany(hidden, job.task_rows), hidden_task, &job);
        parallel_rows(cpu, rows, hidden, prepare_hidden, &job);
        job.task_rows = product_task_rows(cpu, width, 1);
        parallel_for(cpu, howmany(width, job.task_rows), down_task, &job);
    }
}

const cpu_op cpu_experts = {accepts, run};
