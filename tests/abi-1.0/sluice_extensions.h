/* The optional tables that sluice_backend's `extension` may return. Each builds on the one before it:
 * memory, then queues, then replay or timestamps. A table lasts as long as its device is open. The rules of
 * sluice_plugin.h on threads, pointers and faults hold for every call here: in particular, none comes while
 * another on the same device is in progress, not even during a `wait`. */
#ifndef SLUICE_EXTENSIONS_H
#define SLUICE_EXTENSIONS_H

#include "sluice_plugin.h"

/* Each queue does its work in the order given, and each step sees what the earlier ones wrote. Ops run on the
 * compute queue. The transfer queue only copies, at the same time. */
typedef enum { SLUICE_QUEUE_COMPUTE, SLUICE_QUEUE_TRANSFER, SLUICE_QUEUES } sluice_queue;

/* Memory, version 1. The `buffer` of every tensor that the device is given is then a handle from this table,
 * of a buffer that was allocated as SLUICE_BUFFER_DEVICE or imported. */
#define SLUICE_MEMORY "memory"

typedef struct {
    uint64_t total_bytes;
    uint64_t free_bytes;     /* that buffers may still take, less what the plugin itself will need */
    uint64_t largest_buffer; /* see `unit` below; 0 if there is no limit */
    uint32_t unified;        /* 1 if this is the host's own RAM. The host then ignores free_bytes. */
    uint32_t reads_imported; /* 1 if ops read imported memory about as fast as allocated memory */
} sluice_memory_info;

typedef enum {
    SLUICE_BUFFER_DEVICE, /* for ops and copies */
    SLUICE_BUFFER_STAGING /* for copies only: host memory, which the host reads and writes at *address */
} sluice_buffer_kind;

typedef struct {
    void *to, *from; /* buffers of this device; the ranges do not overlap */
    uint64_t to_offset, from_offset;
    uint64_t bytes; /* not 0; it and the offsets may be odd */
} sluice_copy;

typedef struct {
    uint32_t size;
    /* Fills in a zeroed *info. */
    bool (*describe)(void *device, sluice_memory_info *info, sluice_fault *fault);
    /* Returns a buffer of any content, aligned to 256 bytes, which the host owns until `release`. `unit` is 0
     * unless `bytes` exceeds largest_buffer. The buffer then holds equal pieces of `unit` bytes, and may be
     * kept in parts that are cut between pieces. A piece is a row if the buffer holds a single matrix, and
     * otherwise one matrix of each tensor that lies there. Copies may cross pieces. */
    void *(*allocate)(void *device, sluice_buffer_kind kind, uint64_t bytes, uint64_t unit, void **address,
                      sluice_fault *fault);
    /* Optional. Returns a read-only buffer over whole pages of host memory, perhaps a file's read-only
     * mapping, which stay valid until `release`. Copies read it in place, and so do ops if reads_imported is
     * set. Imports never overlap. A failure leaves the device usable: the host copies through staging. */
    void *(*import)(void *device, const void *address, uint64_t bytes, sluice_fault *fault);
    /* No queued work uses the buffer, unless the device has failed. */
    void (*release)(void *device, void *buffer);
    /* The host keeps both buffers, and leaves those bytes of a staging buffer alone, until the copy is done.
     */
    bool (*copy)(void *device, sluice_queue queue, const sluice_copy *copy, sluice_fault *fault);
} sluice_memory_table;

/* Queues, version 1. With this table `run`, `copy` and `replay` only queue their work. A ticket stands for
 * all that one queue was given before it. Once queued work has failed, every later `wait` fails. */
#define SLUICE_QUEUEING "queues"

typedef struct {
    uint32_t size;
    /* Starts the work given so far, and sets *ticket to 1 more than the queue's last, at first 1. */
    bool (*signal)(void *device, sluice_queue queue, uint64_t *ticket, sluice_fault *fault);
    /* Blocks until a ticket, however old, is reached. The host then sees what was copied to staging. */
    bool (*wait)(void *device, sluice_queue queue, uint64_t ticket, sluice_fault *fault);
    /* Without blocking, holds back what `queue` is given from now on until the other queue reaches a ticket,
     * however old, that `signal` has returned. That work then sees what the other queue wrote. */
    bool (*order)(void *device, sluice_queue queue, uint64_t ticket_of_other, sluice_fault *fault);
} sluice_queue_table;

/* Replay, version 1: CUDA graphs, command buffers. The host records at start-up, for steps of a few tokens.
 * What changes from step to step, such as positions, pages and slots, lies in buffers. */
#define SLUICE_REPLAY "replay"

typedef struct {
    uint32_t size;
    /* Returns a recording of supported ops, without running them. The host owns it until `forget`, and keeps
     * the ops' buffers as long. Ops may be fused, if every output ends as `run` would have left it; memory
     * that one op has finished with may be an output or the scratch of the next. */
    void *(*record)(void *device, const sluice_op *ops, size_t count, sluice_fault *fault);
    /* Queues the recording on the compute queue, where it may still be from an earlier call. */
    bool (*replay)(void *device, void *recording, sluice_fault *fault);
    /* It is in no queue, unless the device has failed. */
    void (*forget)(void *device, void *recording);
} sluice_replay_table;

/* Timestamps, version 1, for profiles. */
#define SLUICE_TIMESTAMPS "timestamps"

enum { SLUICE_TIMED_TICKETS = 1024 };

typedef struct {
    uint32_t size;
    /* When a ticket was reached, in seconds on one clock for both queues, from any origin. The host has
     * waited for it, and it is among the queue's last SLUICE_TIMED_TICKETS. */
    bool (*reached_at)(void *device, sluice_queue queue, uint64_t ticket, double *seconds,
                       sluice_fault *fault);
} sluice_timestamp_table;

/* Rounding, version 1, which needs no other table. It is for kernels that give weights and activations to
 * a matrix unit as short floats, and tells check-backend what error follows from that. */
#define SLUICE_ROUNDING "rounding"

typedef struct {
    uint32_t size;
    /* For a linear or experts op, whose buffers it must not read: the significant bits to which both
     * factors of each term may be rounded, as 8 for BF16 and 4 for E4M3, or 0 if they are not. */
    uint32_t (*significant_bits)(void *device, const sluice_op *op);
} sluice_rounding_table;

#endif
