#include "device/link.h"

#include "base/region.h"

#include <stdlib.h>
#include <string.h>

enum { RING_PIECES = 8, STAGING_ALIGNMENT = 64, BYTES_PER_TASK = 512 << 10, MOST_READS = 16 };
/* Activations need no more staging than this in each direction; the rest is for weights. */
#define MOST_ACTIVATION_STAGING (16 * MIB)

typedef struct {
    void *buffer;
    uint8_t *address;
    uint64_t ticket; /* after which it may be filled again */
} staging_piece;

typedef struct {
    staging_piece pieces[RING_PIECES];
    uint64_t piece_bytes, used; /* `used` is of the present piece */
    size_t present;
} staging_ring;

typedef struct {
    void *to;
    uint64_t offset, bytes;
} pending_read;

typedef struct {
    void *buffer;
    region host;           /* of a device that works on host memory */
    const uint8_t *import; /* the range of an import */
    uint64_t import_bytes;
} owned_buffer;

struct device_link {
    const device_set *set;
    const device *device;
    sluice_memory_info info;
    buffer owned; /* of owned_buffer */
    staging_ring rings[SLUICE_QUEUES];
    staging_piece reading; /* its ticket is 0 until the reads have been started */
    uint64_t reading_bytes, reading_used;
    pending_read reads[MOST_READS];
    size_t read_count;
    uint64_t last_tickets[SLUICE_QUEUES];
};

bool device_describe_memory(const device *d, sluice_memory_info *info, sluice_error *err) {
    sluice_fault fault = {0};
    union {
        uint8_t room[SLUICE_INFO_ROOM];
        sluice_memory_info info;
    } given = {{0}};
    bool ok = !d->memory || d->memory->describe(d->handle, &given.info, &fault) ||
              device_failed(d, "describe its memory", &fault, err);
    *info = given.info;
    return ok;
}

/* Buffers. */

static owned_buffer *own(device_link *link, sluice_error *err) {
    owned_buffer *added = buffer_extend(&link->owned, sizeof *added, err);
    if (added)
        *added = (owned_buffer){0};
    return added;
}

static void *allocate_kind(device_link *link, sluice_buffer_kind kind, uint64_t bytes, uint64_t unit,
                           void **address, const char *purpose, sluice_error *err) {
    const device *d = link->device;
    sluice_fault fault = {0};
    owned_buffer *owned = own(link, err);
    if (!owned)
        return NULL;
    if (!d->memory)
        return region_new(&owned->host, bytes, true, purpose, err) ? owned->host.data : NULL;
    bool oversized = link->info.largest_buffer && bytes > link->info.largest_buffer;
    owned->buffer = d->memory->allocate(d->handle, kind, bytes, oversized ? unit : 0, address, &fault);
    if (!owned->buffer)
        FAIL(err, "the device %s cannot provide %.0f MiB for %s: %s", d->info.name, (double)bytes / MIB,
             purpose, fault_text(&fault));
    return owned->buffer;
}

void *link_allocate(device_link *link, uint64_t bytes, uint64_t unit, const char *purpose,
                    sluice_error *err) {
    void *unused;
    return allocate_kind(link, SLUICE_BUFFER_DEVICE, MAX(bytes, 1), unit, &unused, purpose, err);
}

void *link_allocate_staging(device_link *link, uint64_t bytes, void **address, sluice_error *err) {
    return allocate_kind(link, SLUICE_BUFFER_STAGING, bytes, 0, address, "staging", err);
}

bool link_import(device_link *link, const void *address, uint64_t bytes, sluice_error *why_not) {
    const device *d = link->device;
    sluice_fault fault = {0};
    if (!d->memory || !d->memory->import)
        return FAIL(why_not, "the device %s cannot import host memory", d->info.name);
    owned_buffer *owned = own(link, why_not);
    if (!owned)
        return false;
    void *imported = d->memory->import(d->handle, address, bytes, &fault);
    if (!imported)
        return device_failed(d, "import host memory", &fault, why_not);
    *owned = (owned_buffer){.buffer = imported, .import = address, .import_bytes = bytes};
    return true;
}

bool link_find_import(const device_link *link, const void *address, uint64_t bytes, place *found) {
    const owned_buffer *owned = (const owned_buffer *)link->owned.data;
    for (size_t i = link->owned.size / sizeof *owned; i--;) {
        uint64_t offset = (uintptr_t)address - (uintptr_t)owned[i].import;
        if (offset < owned[i].import_bytes && bytes <= owned[i].import_bytes - offset) {
            *found = (place){owned[i].buffer, offset};
            return true;
        }
    }
    return false;
}

size_t link_buffer_count(const device_link *link) {
    return link->owned.size / sizeof(owned_buffer);
}

void link_release_after(device_link *link, size_t count) {
    owned_buffer *owned = (owned_buffer *)link->owned.data;
    for (size_t i = count; i < link_buffer_count(link); i++) {
        if (owned[i].buffer)
            link->device->memory->release(link->device->handle, owned[i].buffer);
        region_free(&owned[i].host);
    }
    link->owned.size = count * sizeof *owned;
}

static bool allocate_piece(device_link *link, staging_piece *piece, uint64_t bytes, sluice_error *err) {
    void *address = NULL;
    piece->buffer = link_allocate_staging(link, bytes, &address, err);
    piece->address = address;
    return piece->buffer;
}

/* Rounded down to what one staging buffer can be. */
static uint64_t piece_size(const device_link *link, uint64_t bytes) {
    uint64_t limit = link->info.largest_buffer;
    return (limit ? MIN(bytes, limit) : bytes) / STAGING_ALIGNMENT * STAGING_ALIGNMENT;
}

static bool allocate_ring(device_link *link, staging_ring *ring, uint64_t bytes, sluice_error *err) {
    ring->piece_bytes = piece_size(link, bytes / RING_PIECES);
    bool ok = true;
    for (size_t i = 0; ok && i < RING_PIECES; i++)
        ok = allocate_piece(link, &ring->pieces[i], ring->piece_bytes, err);
    return ok;
}

static bool allocate_staging(device_link *link, uint64_t bytes, sluice_error *err) {
    uint64_t small = piece_size(link, MIN(bytes / 3, MOST_ACTIVATION_STAGING));
    link->reading_bytes = small;
    return allocate_piece(link, &link->reading, small, err) &&
           allocate_ring(link, &link->rings[SLUICE_QUEUE_COMPUTE], small, err) &&
           allocate_ring(link, &link->rings[SLUICE_QUEUE_TRANSFER], bytes - 2 * small, err);
}

device_link *link_open(const device_set *set, const device *d, uint64_t staging_bytes, sluice_error *err) {
    device_link *link = allocate(1, sizeof *link, err);
    if (!link)
        return NULL;
    link->set = set;
    link->device = d;
    if (device_describe_memory(d, &link->info, err) &&
        (!d->memory || allocate_staging(link, staging_bytes, err)))
        return link;
    link_close(link);
    return NULL;
}

void link_close(device_link *link) {
    if (!link)
        return;
    sluice_error ignored;
    link_drain(link, &ignored);
    link_release_after(link, 0);
    buffer_free(&link->owned);
    free(link);
}

/* Queues. */

bool link_signal(device_link *link, sluice_queue queue, uint64_t *ticket, sluice_error *err) {
    const device *d = link->device;
    sluice_fault fault = {0};
    uint64_t issued = 0;
    if (d->queues && !d->queues->signal(d->handle, queue, &issued, &fault))
        return device_failed(d, "start its work", &fault, err);
    *ticket = link->last_tickets[queue] = issued;
    return true;
}

uint64_t link_last_ticket(const device_link *link, sluice_queue queue) {
    return link->last_tickets[queue];
}

bool link_wait(device_link *link, sluice_queue queue, uint64_t ticket, sluice_error *err) {
    const device *d = link->device;
    sluice_fault fault = {0};
    return !ticket || d->queues->wait(d->handle, queue, ticket, &fault) ||
           device_failed(d, "finish its work", &fault, err);
}

bool link_order(device_link *link, sluice_queue queue, uint64_t ticket_of_other, sluice_error *err) {
    const device *d = link->device;
    sluice_fault fault = {0};
    return !ticket_of_other || d->queues->order(d->handle, queue, ticket_of_other, &fault) ||
           device_failed(d, "order its queues", &fault, err);
}

bool link_finish(device_link *link, sluice_queue queue, sluice_error *err) {
    uint64_t ticket = 0;
    return link_signal(link, queue, &ticket, err) && link_wait(link, queue, ticket, err);
}

static void forget_reads(device_link *link) {
    link->read_count = link->reading_used = link->reading.ticket = 0;
}

bool link_drain(device_link *link, sluice_error *err) {
    bool ok = true;
    forget_reads(link);
    for (sluice_queue queue = 0; queue < SLUICE_QUEUES; queue++) {
        /* A second try, since memory is released after this and one refusal need not mean a lost device. */
        bool drained = false;
        for (int tries = 0; !drained && tries < 2; tries++, ok &= drained)
            drained = link_finish(link, queue, err);
    }
    return ok;
}

/* Copies. */

typedef struct {
    uint8_t *to;
    const uint8_t *from;
    uint64_t bytes;
} host_copy;

static void copy_part(void *argument, size_t index, uint32_t thread) {
    (void)thread;
    const host_copy *copy = argument;
    uint64_t at = index * BYTES_PER_TASK;
    memcpy(copy->to + at, copy->from + at, MIN(BYTES_PER_TASK, copy->bytes - at));
}

/* One thread alone copies more slowly than a link carries. */
static bool copy_on_host(const device_link *link, void *to, const void *from, uint64_t bytes) {
    host_copy copy = {to, from, bytes};
    if (bytes > BYTES_PER_TASK)
        devices_parallel_for(link->set, howmany(bytes, BYTES_PER_TASK), copy_part, &copy);
    else
        memcpy(to, from, bytes);
    return true;
}

bool link_queue_copy(device_link *link, sluice_queue queue, place to, place from, uint64_t bytes,
                     sluice_error *err) {
    const device *d = link->device;
    sluice_fault fault = {0};
    sluice_copy copy = {to.buffer, from.buffer, to.offset, from.offset, bytes};
    return !bytes || d->memory->copy(d->handle, queue, &copy, &fault) ||
           device_failed(d, "copy", &fault, err);
}

bool link_copy(device_link *link, place to, place from, uint64_t bytes, sluice_error *err) {
    return link->device->memory ? link_queue_copy(link, SLUICE_QUEUE_COMPUTE, to, from, bytes, err)
                                : copy_on_host(link, place_address(to), place_address(from), bytes);
}

static bool next_piece(device_link *link, sluice_queue queue, sluice_error *err) {
    staging_ring *ring = &link->rings[queue];
    size_t next = (ring->present + 1) % RING_PIECES;
    if (!link_signal(link, queue, &ring->pieces[ring->present].ticket, err) ||
        !link_wait(link, queue, ring->pieces[next].ticket, err))
        return false;
    ring->present = next;
    ring->used = 0;
    return true;
}

bool link_write(device_link *link, sluice_queue queue, place to, const void *from, uint64_t bytes,
                sluice_error *err) {
    staging_ring *ring = &link->rings[queue];
    place imported;
    if (!link->device->memory)
        return copy_on_host(link, place_address(to), from, bytes);
    if (link_find_import(link, from, bytes, &imported))
        return link_queue_copy(link, queue, to, imported, bytes, err);
    for (uint64_t done = 0; done < bytes;) {
        if (ring->used == ring->piece_bytes && !next_piece(link, queue, err))
            return false;
        const staging_piece *piece = &ring->pieces[ring->present];
        uint64_t part = MIN(bytes - done, ring->piece_bytes - ring->used), at = ring->used;
        ring->used += roundup(part, STAGING_ALIGNMENT);
        copy_on_host(link, piece->address + at, (const uint8_t *)from + done, part);
        if (!link_queue_copy(link, queue, place_plus(to, done), (place){piece->buffer, at}, part, err))
            return false;
        done += part;
    }
    return true;
}

uint64_t link_staging_bytes(const device_link *link) {
    return link->rings[SLUICE_QUEUE_TRANSFER].piece_bytes * (RING_PIECES - 1);
}

bool link_read(device_link *link, void *to, place from, uint64_t bytes, sluice_error *err) {
    if (!link->device->memory)
        return copy_on_host(link, to, place_address(from), bytes);
    for (uint64_t done = 0; done < bytes;) {
        bool full = link->reading_used == link->reading_bytes || link->read_count == MOST_READS;
        if (full && !link_finish_reads(link, err))
            return false;
        uint64_t part = MIN(bytes - done, link->reading_bytes - link->reading_used), at = link->reading_used;
        if (!link_queue_copy(link, SLUICE_QUEUE_COMPUTE, (place){link->reading.buffer, at},
                             place_plus(from, done), part, err))
            return false;
        link->reads[link->read_count++] = (pending_read){(uint8_t *)to + done, at, part};
        link->reading_used += roundup(part, STAGING_ALIGNMENT);
        link->reading.ticket = 0;
        done += part;
    }
    return true;
}

bool link_start_reads(device_link *link, sluice_error *err) {
    return !link->read_count || link->reading.ticket ||
           link_signal(link, SLUICE_QUEUE_COMPUTE, &link->reading.ticket, err);
}

bool link_finish_reads(device_link *link, sluice_error *err) {
    bool ok = link_start_reads(link, err) && link_wait(link, SLUICE_QUEUE_COMPUTE, link->reading.ticket, err);
    for (const pending_read *read = link->reads; ok && read < link->reads + link->read_count; read++)
        copy_on_host(link, read->to, link->reading.address + read->offset, read->bytes);
    forget_reads(link);
    return ok;
}
