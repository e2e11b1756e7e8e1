/* A backend with memory and queues of its own, and one op, norm. A thread stands in for the hardware, and the
 * heap for its memory. The guide, docs/plugins.md, goes through it step by step. */
#include "sluice_extensions.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { RING_COMMANDS = 64, ALIGNMENT = 256 };
static const uint64_t CAPACITY = UINT64_C(1) << 30;

typedef struct {
    char *bytes;
    uint64_t counted; /* against the capacity */
} buffer;

typedef struct {
    enum { COMPUTE, COPY, SIGNAL, STOP } kind;
    union {
        sluice_norm_op norm;
        sluice_copy copy;
        sluice_queue queue;
    };
} command;

typedef struct {
    uint64_t used_bytes, issued[SLUICE_QUEUES]; /* only the host's calls touch these */
    pthread_t hardware;
    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    command ring[RING_COMMANDS];
    uint64_t given, done, reached[SLUICE_QUEUES];
    double times[SLUICE_QUEUES][SLUICE_TIMED_TICKETS];
} queued_device;

static void *refuse(sluice_fault *fault, const char *reason) {
    snprintf(fault->message, sizeof fault->message, "%s", reason);
    return NULL;
}

/* The hardware. */

static char *address_of(const void *handle, uint64_t offset) {
    return ((const buffer *)handle)->bytes + offset;
}

static float *row_of(const sluice_tensor *tensor, size_t row) {
    return (float *)address_of(tensor->buffer, tensor->offset + row * tensor->stride[0]);
}

static void normalise(const sluice_norm_op *op, size_t token) {
    const float *x = row_of(&op->x, token), *weight = row_of(&op->weight, 0);
    float *out = row_of(&op->out, token);
    double squares = 0;
    for (size_t i = 0; i < op->x.shape[0]; i++)
        squares += x[i] * x[i];
    float scale = (float)(1 / sqrt(squares / op->x.shape[0] + op->epsilon));
    for (size_t i = 0; i < op->x.shape[0]; i++)
        out[i] = weight[i] * x[i] * scale;
}

static void execute(const command *c) {
    for (size_t token = 0; c->kind == COMPUTE && token < c->norm.x.shape[1]; token++)
        normalise(&c->norm, token);
    if (c->kind == COPY)
        memcpy(address_of(c->copy.to, c->copy.to_offset), address_of(c->copy.from, c->copy.from_offset),
               c->copy.bytes);
}

static void reach(queued_device *d, sluice_queue queue) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    d->times[queue][++d->reached[queue] % SLUICE_TIMED_TICKETS] =
        (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void *work(void *device) {
    queued_device *d = device;
    for (command c = {0}; c.kind != STOP;) {
        pthread_mutex_lock(&d->lock);
        while (d->done == d->given)
            pthread_cond_wait(&d->changed, &d->lock);
        c = d->ring[d->done++ % RING_COMMANDS];
        if (c.kind == SIGNAL)
            reach(d, c.queue);
        pthread_cond_broadcast(&d->changed);
        pthread_mutex_unlock(&d->lock);
        execute(&c);
    }
    return NULL;
}

/* The command is copied: what the host points to lasts only for its call. */
static bool submit(queued_device *d, command c) {
    pthread_mutex_lock(&d->lock);
    while (d->given - d->done == RING_COMMANDS)
        pthread_cond_wait(&d->changed, &d->lock);
    d->ring[d->given++ % RING_COMMANDS] = c;
    pthread_cond_broadcast(&d->changed);
    pthread_mutex_unlock(&d->lock);
    return true;
}

/* Memory. */

static bool describe(void *device, sluice_memory_info *info, sluice_fault *fault) {
    (void)fault;
    info->total_bytes = CAPACITY;
    info->free_bytes = CAPACITY - ((queued_device *)device)->used_bytes;
    return true;
}

static void *allocate(void *device, sluice_buffer_kind kind, uint64_t bytes, uint64_t unit, void **address,
                      sluice_fault *fault) {
    (void)unit;
    queued_device *d = device;
    uint64_t counted = kind == SLUICE_BUFFER_DEVICE ? bytes : 0;
    buffer *b = counted <= CAPACITY - d->used_bytes ? malloc(sizeof *b) : NULL;
    void *start;
    if (!b || posix_memalign(&start, ALIGNMENT, bytes)) {
        free(b);
        return refuse(fault, "out of memory");
    }
    *b = (buffer){start, counted};
    d->used_bytes += counted;
    if (kind == SLUICE_BUFFER_STAGING)
        *address = start;
    return b;
}

static void release(void *device, void *handle) {
    buffer *b = handle;
    ((queued_device *)device)->used_bytes -= b->counted;
    free(b->bytes);
    free(b);
}

static bool copy(void *device, sluice_queue queue, const sluice_copy *what, sluice_fault *fault) {
    (void)queue, (void)fault;
    return submit(device, (command){COPY, .copy = *what});
}

/* Queues. Both go to the one ring, which keeps everything in order. */

static bool signal_queue(void *device, sluice_queue queue, uint64_t *ticket, sluice_fault *fault) {
    (void)fault;
    *ticket = ++((queued_device *)device)->issued[queue];
    return submit(device, (command){SIGNAL, .queue = queue});
}

static bool wait_for(void *device, sluice_queue queue, uint64_t ticket, sluice_fault *fault) {
    (void)fault;
    queued_device *d = device;
    pthread_mutex_lock(&d->lock);
    while (d->reached[queue] < ticket)
        pthread_cond_wait(&d->changed, &d->lock);
    pthread_mutex_unlock(&d->lock);
    return true;
}

static bool order(void *device, sluice_queue queue, uint64_t ticket_of_other, sluice_fault *fault) {
    (void)device, (void)queue, (void)ticket_of_other, (void)fault;
    return true;
}

static bool reached_at(void *device, sluice_queue queue, uint64_t ticket, double *seconds,
                       sluice_fault *fault) {
    (void)fault;
    *seconds = ((queued_device *)device)->times[queue][ticket % SLUICE_TIMED_TICKETS];
    return true;
}

/* Replay. */

typedef struct {
    size_t count;
    command commands[];
} recording;

static void *record(void *device, const sluice_op *ops, size_t count, sluice_fault *fault) {
    (void)device;
    recording *r = malloc(sizeof *r + count * sizeof *r->commands);
    if (!r)
        return refuse(fault, "out of memory");
    r->count = count;
    for (size_t i = 0; i < count; i++)
        r->commands[i] = (command){COMPUTE, .norm = ops[i].norm};
    return r;
}

static bool replay(void *device, void *handle, sluice_fault *fault) {
    (void)fault;
    const recording *r = handle;
    for (size_t i = 0; i < r->count; i++)
        submit(device, r->commands[i]);
    return true;
}

static void forget(void *device, void *handle) {
    (void)device;
    free(handle);
}

/* The backend. */

static const void *extension(void *device, const char *name, uint32_t version) {
    static const sluice_memory_table memory = {sizeof memory, describe, allocate, NULL, release, copy};
    static const sluice_queue_table queues = {sizeof queues, signal_queue, wait_for, order};
    static const sluice_replay_table replays = {sizeof replays, record, replay, forget};
    static const sluice_timestamp_table timestamps = {sizeof timestamps, reached_at};
    (void)device;
    if (version != 1)
        return NULL;
    if (!strcmp(name, SLUICE_MEMORY))
        return &memory;
    if (!strcmp(name, SLUICE_QUEUEING))
        return &queues;
    if (!strcmp(name, SLUICE_REPLAY))
        return &replays;
    return !strcmp(name, SLUICE_TIMESTAMPS) ? &timestamps : NULL;
}

static bool enumerate(uint32_t index, sluice_device_info *info, sluice_fault *fault) {
    (void)fault;
    *info = (sluice_device_info){"queued", "A thread with memory of its own", .kind = SLUICE_DEVICE_OTHER};
    return index == 0;
}

static void *open_device(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault) {
    (void)host, (void)index, (void)variant;
    queued_device *d = malloc(sizeof *d);
    if (!d)
        return refuse(fault, "out of memory");
    *d = (queued_device){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (!pthread_create(&d->hardware, NULL, work, d))
        return d;
    free(d);
    return refuse(fault, "cannot start a thread");
}

static void close_device(void *device) {
    submit(device, (command){.kind = STOP});
    pthread_join(((queued_device *)device)->hardware, NULL);
    free(device);
}

static bool supports(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    (void)device, (void)scratch_bytes;
    if (op->kind == SLUICE_OP_NORM && !(op->features & ~SLUICE_FEATURES_KNOWN))
        return true;
    refuse(why_not, "only norm is implemented");
    return false;
}

static bool run(void *device, const sluice_op *op, sluice_fault *fault) {
    (void)fault;
    return submit(device, (command){COMPUTE, .norm = op->norm});
}

const sluice_backend *sluice_plugin_entry(void) {
    static const sluice_backend table = {sizeof table, SLUICE_ABI_MAJOR, SLUICE_ABI_MINOR, .name = "queued",
                                         enumerate,    open_device,      close_device,     supports,
                                         run,          extension};
    return &table;
}
