/* The CPU device, and its ops. */
#ifndef SLUICE_CPU_CPU_H
#define SLUICE_CPU_CPU_H

#include "kernels.h"
#include "sluice_plugin.h"

typedef struct {
    const sluice_host *host;
    cpu_kernels kernels;
} cpu_device;

/* Hands out an op's scratch. With no base it only counts, so one function both sizes and divides it. */
typedef struct {
    char *base;
    size_t used;
} scratch;

static inline void *scratch_take(scratch *s, size_t count, size_t size) {
    size_t at = s->used;
    s->used += roundup(count * size, CACHE_LINE);
    return s->base ? s->base + at : NULL;
}

static inline scratch scratch_of(const sluice_op *op) {
    return (scratch){.base = sluice_present(&op->scratch) ? sluice_row(&op->scratch, 0, 0) : NULL};
}

static inline void parallel_for(const cpu_device *cpu, size_t count, sluice_task *task, void *argument) {
    cpu->host->parallel_for(cpu->host, count, task, argument);
}

/* Calls task for every row, sharing them out in runs that are worth a thread's while at this width. */
typedef void row_task(const cpu_device *cpu, const void *argument, size_t row);
void parallel_rows(const cpu_device *cpu, size_t rows, size_t width, row_task *task, const void *argument);

/* `accepts` is given an op at its largest. It returns why the op cannot run, or else NULL after taking from
 * the scratch what `run` will. It may be absent. */
typedef struct {
    const char *(*accepts)(const cpu_device *cpu, const sluice_op *op, scratch *s);
    void (*run)(const cpu_device *cpu, const sluice_op *op);
} cpu_op;

extern const cpu_op cpu_embed, cpu_norm, cpu_linear, cpu_rope, cpu_kv_store, cpu_attention, cpu_route,
    cpu_experts, cpu_combine, cpu_slice, cpu_causal_conv, cpu_delta;

#endif
