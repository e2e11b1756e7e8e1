/* The delta op. A task takes one head through one span, or only some of its value channels if whole heads
 * would leave threads idle. The norm needs all of a head's channels, so it comes in a second step. */
#include "cpu.h"

enum { FEWEST_COLUMNS = 32 };

typedef struct {
    const cpu_device *cpu;
    const sluice_delta_op *op;
    uint32_t columns; /* in a task */
    char *workspaces;
    size_t workspace_bytes;
} delta_job;

static delta_job plan(const cpu_device *cpu, const sluice_delta_op *op, scratch *s) {
    size_t bytes = roundup(cpu->kernels.scan_bytes(op->norm.shape[0]), CACHE_LINE);
    return (delta_job){cpu, op, op->norm.shape[0], scratch_take(s, cpu->host->threads, bytes), bytes};
}

static const char *accepts(const cpu_device *cpu, const sluice_op *op, scratch *s) {
    if (op->delta.norm.shape[0] > MAX_HEAD)
        return "heads are larger than 512";
    plan(cpu, &op->delta, s);
    return NULL;
}

/* The width of task that ends soonest. Whatever its width, a task spends about 12 columns' time on q and k.
 */
static uint32_t choose_columns(uint32_t size, size_t heads, uint32_t threads) {
    uint32_t best = size;
    size_t least = SIZE_MAX;
    for (uint32_t columns = roundup(size, FEWEST_COLUMNS); columns; columns -= FEWEST_COLUMNS) {
        size_t time = howmany(heads * howmany(size, columns), threads) * (columns + 12);
        if (time < least) {
            least = time;
            best = columns;
        }
    }
    return best;
}

static void scan_strip(void *argument, size_t index, uint32_t thread) {
    const delta_job *job = argument;
    const sluice_delta_op *op = job->op;
    uint32_t size = op->norm.shape[0], heads = op->a.shape[0], parts = howmany(size, job->columns);
    uint32_t first = (uint32_t)(index % parts) * job->columns;
    delta_strip strip = {op, sluice_row(&op->spans, index / parts / heads, 0),
                         (uint32_t)(index / parts % heads), first, MIN(job->columns, size - first)};
    job->cpu->kernels.scan(&strip, job->workspaces + thread * job->workspace_bytes);
}

static void finish_token(const cpu_device *cpu, const void *argument, size_t token) {
    cpu->kernels.finish_delta(argument, token);
}

static void run(const cpu_device *cpu, const sluice_op *any) {
    const sluice_delta_op *op = &any->delta;
    scratch s = scratch_of(any);
    delta_job job = plan(cpu, op, &s);
    uint32_t size = op->norm.shape[0], heads = op->a.shape[0], spans = op->spans.shape[1];
    /* Single tokens wait for memory, which serves whole rows best. */
    if (op->qkv.shape[1] > spans)
        job.columns = choose_columns(size, heads, cpu->host->threads);
    parallel_for(cpu, (size_t)spans * heads * howmany(size, job.columns), scan_strip, &job);
    parallel_rows(cpu, op->out.shape[1], op->out.shape[0], finish_token, op);
}

const cpu_op cpu_delta = {accepts, run};
