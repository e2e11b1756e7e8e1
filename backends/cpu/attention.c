/* The attention op. Every task reads one KV head for all the query heads that share it. A long span is cut
 * into blocks of tokens; a short one, such as a decode step, is cut along its keys and the parts are merged.
 */
#include "cpu.h"

#include <math.h>

enum {
    MANY_ROWS = 512, /* queries in a task, over which converting the keys is spread */
    FEW_ROWS = 32,   /* a span with fewer queries for each KV head goes a token at a time */
    PART_KEYS = 256, /* the fewest that are worth a task */
    TASKS_PER_THREAD = 4,
};

typedef struct {
    query_set queries;
    uint32_t part, parts; /* no parts for a block of tokens */
    uint32_t begin, end;  /* of a part's keys */
    char *partials;
} attention_task;

typedef struct {
    const cpu_device *cpu;
    const sluice_attention_op *op;
    uint32_t kv_heads, group, few_tokens, block_tokens, wanted_tasks;
    attention_task *tasks;
    size_t task_count;
    char *workspaces, *partials;
    size_t workspace_bytes, partial_bytes;
} attention_job;

static void plan(attention_job *job, const cpu_device *cpu, const sluice_attention_op *op, scratch *s) {
    uint32_t size = op->k_cache.shape[0], tokens = op->q.shape[1];
    *job = (attention_job){.cpu = cpu, .op = op, .kv_heads = op->k_cache.shape[1] / SLUICE_PAGE_TOKENS};
    job->group = op->q.shape[0] / size / job->kv_heads;
    job->few_tokens = size % cpu->kernels.attend_one_multiple ? 0 : MAX(1, (FEW_ROWS - 1) / job->group);
    job->block_tokens = MAX(1, MANY_ROWS / job->group);
    job->wanted_tasks = cpu->host->threads * TASKS_PER_THREAD;
    job->workspace_bytes =
        roundup(cpu->kernels.attend_many_bytes(size, job->block_tokens * job->group), CACHE_LINE);
    job->partial_bytes = roundup(sizeof(partial_attention) + size * sizeof(float), CACHE_LINE);

    size_t single_tokens = MIN(tokens, (size_t)op->spans.shape[1] * job->few_tokens);
    job->workspaces = scratch_take(s, cpu->host->threads, job->workspace_bytes);
    job->partials =
        scratch_take(s, (single_tokens * job->kv_heads + job->wanted_tasks) * job->group, job->partial_bytes);
    job->tasks = scratch_take(s, (size_t)tokens * job->kv_heads + job->wanted_tasks, sizeof *job->tasks);
}

static bool is_cache_format(uint32_t format) {
    return format == SLUICE_F16 || format == SLUICE_Q8_0;
}

static const char *accepts(const cpu_device *cpu, const sluice_op *op, scratch *s) {
    if (!is_cache_format(op->attention.k_cache.format) || !is_cache_format(op->attention.v_cache.format))
        return "the KV cache is neither F16 nor Q8_0";
    if (op->attention.k_cache.shape[0] > MAX_HEAD)
        return "heads are larger than 512";
    plan(&(attention_job){0}, cpu, &op->attention, s);
    return NULL;
}

static query_set queries_of(const attention_job *job, const sluice_span *span, uint32_t first,
                            uint32_t count) {
    return (query_set){.op = job->op,
                       .pages = sluice_row(&job->op->pages, (size_t)span->sequence, 0),
                       .group = job->group,
                       .token = span->first + first,
                       .tokens = count,
                       .position = span->position + first};
}

/* The last tokens see the most keys, so they go first and the short tasks fill the gaps at the end. */
static void add_blocks(attention_job *job, const sluice_span *span) {
    uint32_t left = (uint32_t)span->count, threads = job->cpu->host->threads;
    uint32_t blocks = MAX(howmany(left, job->block_tokens), howmany(threads, job->kv_heads));
    for (blocks = MIN(blocks, left); blocks; blocks--) {
        uint32_t count = left / blocks;
        left -= count;
        attention_task task = {.queries = queries_of(job, span, left, count)};
        for (; task.queries.kv_head < job->kv_heads; task.queries.kv_head++)
            job->tasks[job->task_count++] = task;
    }
}

static void add_parts(attention_job *job, query_set queries, uint32_t most_parts) {
    uint32_t first = first_visible(job->op, queries.position), end = queries.position + 1;
    uint32_t part_keys = roundup(MAX(howmany(end - first, most_parts), PART_KEYS), SLUICE_PAGE_TOKENS);
    uint32_t parts = howmany(end - first, part_keys);
    for (; queries.kv_head < job->kv_heads; queries.kv_head++)
        for (uint32_t part = 0, begin = first; part < parts; part++, begin += part_keys) {
            job->tasks[job->task_count++] =
                (attention_task){queries, part, parts, begin, MIN(end, begin + part_keys), job->partials};
            job->partials += job->group * job->partial_bytes;
        }
}

static void attend(void *argument, size_t index, uint32_t thread) {
    const attention_job *job = argument;
    const attention_task *task = &job->tasks[index];
    if (task->parts)
        job->cpu->kernels.attend_one(&task->queries, task->begin, task->end, task->partials,
                                     job->partial_bytes);
    else
        job->cpu->kernels.attend_many(&task->queries, job->workspaces + thread * job->workspace_bytes);
}

static const partial_attention *partial_of(const attention_job *job, const attention_task *task,
                                           uint32_t head) {
    return (const partial_attention *)(task->partials + head * job->partial_bytes);
}

static void merge_parts(const cpu_device *cpu, const void *argument, size_t index) {
    (void)cpu;
    const attention_job *job = argument;
    const attention_task *first = &job->tasks[index], *end = first + first->parts;
    size_t size = job->op->v_cache.shape[0];
    for (uint32_t head = 0; first->parts && !first->part && head < job->group; head++) {
        float *out = query_row(&first->queries, &job->op->out, head);
        float sink = sink_score(&first->queries, head), peak = sink;
        for (const attention_task *task = first; task < end; task++)
            peak = MAX(peak, partial_of(job, task, head)->peak);
        float total = exp2f(sink - peak);
        for (const attention_task *task = first; task < end; task++)
            total += partial_of(job, task, head)->total * exp2f(partial_of(job, task, head)->peak - peak);
        memset(out, 0, size * sizeof *out);
        for (const attention_task *task = first; task < end; task++) {
            const partial_attention *part = partial_of(job, task, head);
            float share = exp2f(part->peak - peak) / total;
            for (size_t i = 0; i < size; i++)
                out[i] += share * part->values[i];
        }
    }
}

static void run(const cpu_device *cpu, const sluice_op *any) {
    const sluice_attention_op *op = &any->attention;
    attention_job job;
    scratch s = scratch_of(any);
    plan(&job, cpu, op, &s);
    uint32_t most_parts = MAX(1, job.wanted_tasks / (op->q.shape[1] * job.kv_heads));
    for (size_t i = 0; i < op->spans.shape[1]; i++) {
        const sluice_span *span = sluice_row(&op->spans, i, 0);
        if ((uint32_t)span->count > job.few_tokens)
            add_blocks(&job, span);
        else
            for (int32_t t = 0; t < span->count; t++)
                add_parts(&job, queries_of(&job, span, (uint32_t)t, 1), most_parts);
    }
    parallel_for(cpu, job.task_count, attend, &job);
    parallel_rows(cpu, job.task_count, (size_t)job.group * op->v_cache.shape[0], merge_parts, &job);
}

const cpu_op cpu_attention = {accepts, run};
