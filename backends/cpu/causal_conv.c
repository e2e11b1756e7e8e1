/* The causal_conv op. A task takes some channels through every token, so it alone touches their state. */
#include "cpu.h"

enum { MOST_TAPS = 8, CHANNEL_MULTIPLE = 64 };

typedef struct {
    const cpu_device *cpu;
    const sluice_causal_conv_op *op;
    size_t task_channels;
} conv_job;

/* Some channels of the input at a token of the span, or before it where `index` is negative. */
static const float *input_at(const sluice_causal_conv_op *op, const sluice_span *span, int32_t index,
                             size_t first) {
    static const float zeros[FILTER_CHANNELS];
    if (index >= 0)
        return (float *)sluice_row(&op->x, (size_t)span->first + index, 0) + first;
    if (!span->position)
        return zeros;
    size_t row = op->weight.shape[0] - 1 + index;
    return (float *)sluice_row(&op->state, (size_t)span->sequence, 0) + row * op->x.shape[0] + first;
}

static inline void transpose(const float *restrict filters, size_t stride, size_t taps, size_t count,
                             float *restrict out) {
    for (size_t channel = 0; channel < count; channel++)
        for (size_t j = 0; j < taps; j++)
            out[j * FILTER_CHANNELS + channel] = filters[channel * stride + j];
}

static void filter_span(const conv_job *job, const sluice_span *span, const float *weights, size_t first,
                        size_t count) {
    const sluice_causal_conv_op *op = job->op;
    int32_t earlier = (int32_t)op->weight.shape[0] - 1;
    for (int32_t index = 0; index < span->count; index++) {
        const float *rows[MOST_TAPS];
        for (int32_t j = 0; j <= earlier; j++)
            rows[j] = input_at(op, span, index - earlier + j, first);
        job->cpu->kernels.filter(rows, weights, op->weight.shape[0],
                                 (float *)sluice_row(&op->out, (size_t)span->first + index, 0) + first,
                                 count);
    }
    /* Each row comes from a later one, so none is overwritten too soon. */
    float *state = sluice_row(&op->state, (size_t)span->sequence, 0);
    for (int32_t j = 0; j < earlier; j++)
        memcpy(state + (size_t)j * op->x.shape[0] + first,
               input_at(op, span, span->count - earlier + j, first), count * sizeof *state);
}

static void filter_channels(void *argument, size_t index, uint32_t thread) {
    (void)thread;
    const conv_job *job = argument;
    const sluice_causal_conv_op *op = job->op;
    size_t first = index * job->task_channels, count = MIN(job->task_channels, op->x.shape[0] - first);
    size_t taps = op->weight.shape[0], stride = op->weight.stride[0] / sizeof(float);
    _Alignas(CACHE_LINE) float weights[MOST_TAPS * FILTER_CHANNELS];
    if (stride == 4 && taps == 4) /* constants let the compiler use vectors */
        transpose(sluice_row(&op->weight, first, 0), 4, 4, count, weights);
    else
        transpose(sluice_row(&op->weight, first, 0), stride, taps, count, weights);
    for (size_t i = 0; i < op->spans.shape[1]; i++)
        filter_span(job, sluice_row(&op->spans, i, 0), weights, first, count);
}

static const char *accepts(const cpu_device *cpu, const sluice_op *op, scratch *s) {
    (void)cpu, (void)s;
    return op->causal_conv.weight.shape[0] > MOST_TAPS ? "filters have more than 8 taps" : NULL;
}

static void run(const cpu_device *cpu, const sluice_op *any) {
    size_t channels = any->causal_conv.x.shape[0];
    size_t tasks = roundup(howmany(channels, FILTER_CHANNELS), cpu->host->threads);
    conv_job job = {cpu, &any->causal_conv, roundup(howmany(channels, tasks), CHANNEL_MULTIPLE)};
    parallel_for(cpu, howmany(channels, job.task_channels), filter_channels, &job);
}

const cpu_op cpu_causal_conv = {accepts, run};
