/* The host's way to a device: its buffers, its queues, and copies to and from ordinary memory through a
 * bounded staging area. It serves a device without extensions too, whose buffers are plain addresses. */
#ifndef SLUICE_DEVICE_LINK_H
#define SLUICE_DEVICE_LINK_H

#include "base/buffer.h"
#include "device/devices.h"

typedef struct {
    void *buffer;
    uint64_t offset;
} place;

static inline place place_of(const sluice_tensor *tensor) {
    return (place){tensor->buffer, tensor->offset};
}

static inline place place_plus(place p, uint64_t bytes) {
    return (place){p.buffer, p.offset + bytes};
}

/* Of a place in host memory. */
static inline uint8_t *place_address(place p) {
    return (uint8_t *)p.buffer + p.offset;
}

typedef struct device_link device_link;

/* All 0 for a device that works on host memory. */
bool device_describe_memory(const device *d, sluice_memory_info *info, sluice_error *err);

enum { LINK_SMALL_STAGING = 6 << 20 };
/* `d` must outlive the link. `staging_bytes` is at least 48 KiB. */
device_link *link_open(const device_set *set, const device *d, uint64_t staging_bytes, sluice_error *err);
/* Waits for the queues, and releases every buffer. */
void link_close(device_link *link);

/* A buffer of any content that lasts until the link is closed. `unit` is the size of its pieces, as the
 * memory extension has them; `purpose` is for the error. */
void *link_allocate(device_link *link, uint64_t bytes, uint64_t unit, const char *purpose, sluice_error *err);
/* The same for a staging buffer of the caller's own, on a device with memory. */
void *link_allocate_staging(device_link *link, uint64_t bytes, void **address, sluice_error *err);
/* The second releases the buffers and imports that came after the first gave `count`. No queued work may use
 * them. */
size_t link_buffer_count(const device_link *link);
void link_release_after(device_link *link, size_t count);
/* Lets the device read this host memory in place from now on, if it can. A failure does no harm. */
bool link_import(device_link *link, const void *address, uint64_t bytes, sluice_error *why_not);
/* False unless the whole range has been imported. */
bool link_find_import(const device_link *link, const void *address, uint64_t bytes, place *found);

/* Queues a copy. Unless it is imported, `from` has been read on return, which waits while staging is full. */
bool link_write(device_link *link, sluice_queue queue, place to, const void *from, uint64_t bytes,
                sluice_error *err);
/* The bytes that the transfer queue can be given at once without that wait, when it is idle. */
uint64_t link_staging_bytes(const device_link *link);
/* Queues a copy on the compute queue. `to` is filled by the time that link_finish_reads returns. */
bool link_read(device_link *link, void *to, place from, uint64_t bytes, sluice_error *err);
/* Starts the reads, so that finishing them will not wait for work that is queued after this. */
bool link_start_reads(device_link *link, sluice_error *err);
bool link_finish_reads(device_link *link, sluice_error *err);
/* Within the device, on the compute queue. */
bool link_copy(device_link *link, place to, place from, uint64_t bytes, sluice_error *err);

/* Between any two buffers of a device that has its own memory. */
bool link_queue_copy(device_link *link, sluice_queue queue, place to, place from, uint64_t bytes,
                     sluice_error *err);

/* As the queues extension. Ticket 0 is always reached, and is all that a synchronous device gives. */
bool link_signal(device_link *link, sluice_queue queue, uint64_t *ticket, sluice_error *err);
uint64_t link_last_ticket(const device_link *link, sluice_queue queue);
bool link_wait(device_link *link, sluice_queue queue, uint64_t ticket, sluice_error *err);
bool link_order(device_link *link, sluice_queue queue, uint64_t ticket_of_other, sluice_error *err);
/* Waits for all that the queue was given. */
bool link_finish(device_link *link, sluice_queue queue, sluice_error *err);
/* The same for both queues, dropping reads that were not finished. */
bool link_drain(device_link *link, sluice_error *err);

#endif
