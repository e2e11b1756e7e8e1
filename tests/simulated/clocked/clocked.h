/* What the files of the clocked plugin share. It has the devices of a machine file, the CPU among them. They
 * compute nothing, and advance virtual clocks by the described rates. All runs on the calling thread. */
#ifndef SIMULATED_CLOCKED_H
#define SIMULATED_CLOCKED_H

#include "base/buffer.h"
#include "device/machine_file.h"

typedef struct {
    const described_device *described;
    double free_at[SLUICE_QUEUES]; /* when each queue will have done all that it was given */
    buffer tickets[SLUICE_QUEUES]; /* of double: when each is reached */
    uint64_t used_bytes;
    sluice_memory_table memory_table;
} clocked;

/* A buffer's handle. Untouched pages cost nothing, and few are ever touched. */
typedef struct {
    uint8_t *data;
    uint64_t bytes;
    enum { MEMORY_DEVICE, MEMORY_STAGING, MEMORY_IMPORT } kind;
} clocked_buffer;

static inline bool is_host(const clocked *c) {
    return c->described->info.kind == SLUICE_DEVICE_CPU;
}

static inline int32_t *integers(const clocked *c, const sluice_tensor *tensor, size_t row) {
    sluice_tensor addressed = *tensor;
    if (!is_host(c))
        addressed.buffer = ((clocked_buffer *)tensor->buffer)->data;
    return sluice_row(&addressed, row, 0);
}

/* clocks.c */

extern const sluice_queue_table clocked_queues;
extern const sluice_timestamp_table clocked_timestamps;
void clocks_set_host(const device_rates *rates);
/* What a call to queue work costs the host. */
void clocks_call(const clocked *c);
void clocks_copy(clocked *c, sluice_queue queue, const sluice_copy *copy);
bool clocks_op(clocked *c, const sluice_op *op, sluice_fault *fault);

/* routing.c */

enum { MOST_EXPERTS = 1024 };
/* Makes up the ids of a route op. It must see every op, to tell the layers apart. */
bool routing_follow(const clocked *c, const sluice_op *op, sluice_fault *fault);

#endif
