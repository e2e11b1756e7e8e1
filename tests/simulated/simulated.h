/* What the files of the simulated device share. */
#ifndef SIMULATED_H
#define SIMULATED_H

#include "base/buffer.h"
#include "ops/ops.h"
#include "settings.h"

#include <pthread.h>

#define OTHER_QUEUE(queue) (SLUICE_QUEUES - 1 - (queue))
#define ITEM_COUNT(list, type) ((list).size / sizeof(type))

/* A queue's copies and ops are its steps, numbered from 1. */
typedef struct {
    uint64_t step;
    uint64_t after; /* the last step of the other queue that an order or a wait puts before this one */
} moment;

typedef enum { BLOCK_DEVICE, BLOCK_STAGING, BLOCK_IMPORT } block_kind;

/* What a buffer's handle stands for. */
typedef struct {
    block_kind kind;
    uint8_t *data;
    uint64_t bytes;
    uint64_t last_use[SLUICE_QUEUES], last_write[SLUICE_QUEUES]; /* among the steps given so far */
    buffer touches[SLUICE_QUEUES];                               /* hazards.c's */
} block;

typedef struct {
    block *block;
    uint64_t offset, bytes;
} extent;

typedef enum { WORK_COPY, WORK_OP, WORK_SIGNAL } work_kind;

typedef struct work {
    struct work *next;
    work_kind kind;
    moment at;
    extent to, from;
    sluice_op op; /* with blocks in place of handles */
} work;

typedef struct {
    moment at;
    double reached_at;
} ticket_record;

typedef struct simulated simulated;

typedef struct {
    simulated *device;
    sluice_queue index;
    pthread_t thread;
    bool has_thread;
    work *first, *last;
    moment given;          /* its last step, and what the next will come after */
    uint64_t done, waited; /* steps: that have run, and that the host knows to have run */
    buffer tickets;        /* of ticket_record */
    uint64_t reached;
    buffer staged; /* hazards.c's */
    uint64_t random;
} queue_state;

/* Of the latest run, which starts when a buffer is made while there is none. Late is after its first op. */
typedef struct {
    uint64_t ops, replays, allocations, late_allocations, peak_bytes;
    uint64_t copies[SLUICE_QUEUES], bytes[SLUICE_QUEUES], late_copies[SLUICE_QUEUES],
        late_bytes[SLUICE_QUEUES];
    uint64_t overlapped_copies, last_judged_copy, last_op;
    buffer uploads; /* counters.c's */
} counters;

struct simulated {
    char name[sizeof((sluice_device_info){0}.name)];
    settings settings;
    sluice_memory_table memory_table;
    void *cpu_library, *cpu;
    const sluice_backend *cpu_backend;
    sluice_host cpu_host;

    pthread_mutex_t lock; /* for all below, and for the blocks but not their data */
    pthread_cond_t changed;
    queue_state queues[SLUICE_QUEUES];
    buffer blocks; /* of block *, NULL once released */
    uint64_t live_blocks, live_recordings, used_bytes;
    uint64_t calls;       /* of the kind that may fail */
    const char *injected; /* the call that was made to fail, or NULL */
    bool doomed, lost, closing;
    sluice_fault failure, violation; /* each empty until the first; a violation is a failure too */
    counters counted;
};

/* faults.c. The functions that return bool but `enter` return false. */

bool refuse(sluice_fault *fault, const char *format, ...) PRINTF_LIKE(2, 3);
/* Queued work has failed. */
bool fail_device(simulated *sim, const char *reason);
/* The host has broken a rule of the ABI. `fault` may be NULL. */
bool violate(simulated *sim, sluice_fault *fault, const char *format, ...) PRINTF_LIKE(3, 4);
/* Every call of the ABI that can fail is `return leave(sim, enter(sim, ...) && ...)`, which holds the lock.
 */
bool enter(simulated *sim, const char *call, sluice_fault *fault);
bool leave(simulated *sim, bool result);
/* Adds a copy of `item` to a list. */
bool append(simulated *sim, buffer *list, const void *item, size_t size);

static inline bool has_failed(const simulated *sim) {
    return *sim->failure.message;
}

/* memory.c */

extern const sluice_memory_table simulated_memory;
bool find_extent(simulated *sim, void *handle, uint64_t offset, uint64_t bytes, const char *what, extent *out,
                 sluice_fault *fault);
void release_leaked_blocks(simulated *sim);

/* queues.c */

extern const sluice_queue_table simulated_queues;
extern const sluice_timestamp_table simulated_timestamps;
bool queues_start(simulated *sim, sluice_fault *fault);
void queues_stop(simulated *sim);
bool queues_submit(simulated *sim, sluice_queue queue, const work *step, sluice_fault *fault);
/* Returns when no thread touches any block, without the host learning of it. */
void queues_settle(simulated *sim);

/* ops.c */

extern const sluice_replay_table simulated_replay;
bool ops_open(simulated *sim, const sluice_host *host, sluice_fault *fault);
void ops_close(simulated *sim);
bool ops_supports(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not);
bool ops_run(void *device, const sluice_op *op, sluice_fault *fault);

typedef struct {
    sluice_tensor *tensor;
    const char *name;
    bool written;
} operand;
/* The tensors that are present, the scratch included. Returns their count. */
size_t ops_operands(sluice_op *op, operand out[MOST_OPERANDS + 1]);
/* With addresses in place of blocks. */
sluice_op ops_addressed(const sluice_op *op);

/* hazards.c */

void hazards_note_given(simulated *sim, sluice_queue queue, work *step);
/* Just before the step runs. False if it races with the other queue. */
bool hazards_check(simulated *sim, sluice_queue queue, work *step);
/* After the host has waited. */
void hazards_check_staging(simulated *sim, sluice_queue queue);

/* counters.c */

void counters_reset(counters *counted);
void counters_note_given(simulated *sim, sluice_queue queue, const work *step);
void counters_write(simulated *sim);

#endif
