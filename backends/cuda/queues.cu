/* The queues and timestamps extensions. A queue is a stream, and a ticket an event in a ring. */
#include "extensions.cuh"

#include <initializer_list>
#include <stdlib.h>

/* Events give the time between them as a float of milliseconds, so the origin moves along to keep it fine. */
static const float ORIGIN_LIFE_MILLISECONDS = 4000;

struct ticket_ring {
    cudaEvent_t events[SLUICE_TIMED_TICKETS];
    uint64_t issued, reached;
    cudaEvent_t origin, next_origin; /* the compute queue's serve both */
    double origin_seconds;
};

static cudaEvent_t event_of(const ticket_ring &ring, uint64_t ticket) {
    return ring.events[ticket % SLUICE_TIMED_TICKETS];
}

/* Records an event on a stream of its own, where no work is in its way. */
static bool mark_now(cuda_device &device, cudaEvent_t event) {
    return check(device, cudaEventRecord(event, cudaStreamPerThread), "reading the clock") &&
           check(device, cudaEventSynchronize(event), "reading the clock");
}

bool open_queues(cuda_device &device) {
    device.tickets = (ticket_ring *)calloc(SLUICE_QUEUES, sizeof(ticket_ring));
    if (!device.tickets)
        return refuse(&device.failure, "out of host memory");
    for (cudaStream_t *stream : {&device.stream, &device.transfer_stream})
        check(device, cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "creating a stream");
    for (int queue = 0; queue < SLUICE_QUEUES; queue++)
        for (cudaEvent_t &event : device.tickets[queue].events)
            check(device, cudaEventCreate(&event), "creating an event");
    for (cudaEvent_t *event : {&device.tickets->origin, &device.tickets->next_origin})
        check(device, cudaEventCreate(event), "creating an event");
    return mark_now(device, device.tickets->origin);
}

void close_queues(cuda_device &device) {
    for (int queue = 0; device.tickets && queue < SLUICE_QUEUES; queue++) {
        ticket_ring &ring = device.tickets[queue];
        for (cudaEvent_t event : ring.events)
            if (event)
                cudaEventDestroy(event);
        for (cudaEvent_t event : {ring.origin, ring.next_origin})
            if (event)
                cudaEventDestroy(event);
        if (cudaStream_t stream = stream_of(device, (sluice_queue)queue))
            cudaStreamDestroy(stream);
    }
    free(device.tickets);
}

static void reach(cuda_device &device, ticket_ring &ring, uint64_t ticket) {
    if (ticket > ring.reached &&
        check(device, cudaEventSynchronize(event_of(ring, ticket)), "running queued work"))
        ring.reached = ticket;
}

static bool signal_queue(void *handle, sluice_queue queue, uint64_t *ticket, sluice_fault *fault) {
    cuda_device &device = enter(handle);
    ticket_ring &ring = device.tickets[queue];
    *ticket = ++ring.issued;
    /* An event is used again only after its last ticket is known to be reached. */
    if (*ticket > SLUICE_TIMED_TICKETS)
        reach(device, ring, *ticket - SLUICE_TIMED_TICKETS);
    check(device, cudaEventRecord(event_of(ring, *ticket), stream_of(device, queue)), "running queued work");
    return healthy(device, fault);
}

static bool wait_for_ticket(void *handle, sluice_queue queue, uint64_t ticket, sluice_fault *fault) {
    cuda_device &device = enter(handle);
    reach(device, device.tickets[queue], ticket);
    return healthy(device, fault);
}

static bool order(void *handle, sluice_queue queue, uint64_t ticket_of_other, sluice_fault *fault) {
    cuda_device &device = enter(handle);
    const ticket_ring &other = device.tickets[SLUICE_QUEUES - 1 - queue];
    if (ticket_of_other > other.reached)
        check(device, cudaStreamWaitEvent(stream_of(device, queue), event_of(other, ticket_of_other), 0),
              "ordering the queues");
    return healthy(device, fault);
}

static float milliseconds_between(cuda_device &device, cudaEvent_t from, cudaEvent_t to) {
    float milliseconds = 0;
    check(device, cudaEventElapsedTime(&milliseconds, from, to), "reading the clock");
    return milliseconds;
}

static bool reached_at(void *handle, sluice_queue queue, uint64_t ticket, double *seconds,
                       sluice_fault *fault) {
    cuda_device &device = enter(handle);
    ticket_ring &clock = *device.tickets;
    cudaEvent_t event = event_of(device.tickets[queue], ticket), old_origin = clock.origin;
    if (milliseconds_between(device, old_origin, event) > ORIGIN_LIFE_MILLISECONDS &&
        mark_now(device, clock.next_origin)) {
        clock.origin_seconds += 1e-3 * milliseconds_between(device, old_origin, clock.next_origin);
        clock.origin = clock.next_origin;
        clock.next_origin = old_origin;
    }
    *seconds = clock.origin_seconds + 1e-3 * milliseconds_between(device, clock.origin, event);
    return healthy(device, fault);
}

const sluice_queue_table queue_table = {sizeof queue_table, signal_queue, wait_for_ticket, order};
const sluice_timestamp_table timestamp_table = {sizeof timestamp_table, reached_at};
