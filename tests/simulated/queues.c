/* The queues: a thread for each. Work starts only at a signal, which is as late as the ABI allows. */
#include "base/clock.h"
#include "base/random.h"
#include "simulated.h"

#include <stdlib.h>
#include <string.h>

static ticket_record *ticket_at(queue_state *q, uint64_t ticket) {
    return (ticket_record *)q->tickets.data + ticket - 1;
}

static uint64_t last_ticket(const queue_state *q) {
    return ITEM_COUNT(q->tickets, ticket_record);
}

/* The threads. */

static void pause_before(queue_state *q, const work *step) {
    const settings *s = &q->device->settings;
    /* Few long delays reorder the queues more than many short ones. */
    double seconds = random_bits(&q->random) % 8 ? 0 : random_unit(&q->random) * s->longest_delay;
    bool crosses = step->kind == WORK_COPY &&
                   (step->to.block->kind == BLOCK_DEVICE) != (step->from.block->kind == BLOCK_DEVICE);
    if (crosses && s->link_bytes_per_second)
        seconds += (double)step->to.bytes / s->link_bytes_per_second;
    if (seconds > 0)
        nanosleep(&(struct timespec){(time_t)seconds, (long)(seconds * 1e9) % 1000000000}, NULL);
}

static void perform(queue_state *q, const work *step) {
    simulated *sim = q->device;
    sluice_fault fault = {0};
    bool ok = true;
    pthread_mutex_unlock(&sim->lock);
    pause_before(q, step);
    if (step->kind == WORK_COPY) {
        memcpy(step->to.block->data + step->to.offset, step->from.block->data + step->from.offset,
               step->to.bytes);
    } else {
        sluice_op op = ops_addressed(&step->op);
        ok = sim->cpu_backend->run(sim->cpu, &op, &fault);
    }
    pthread_mutex_lock(&sim->lock);
    if (!ok)
        fail_device(sim, fault.message);
}

static void run_first(queue_state *q) {
    simulated *sim = q->device;
    work *step = q->first;
    if (step->kind == WORK_SIGNAL) {
        ticket_at(q, ++q->reached)->reached_at = clock_seconds();
    } else if (sim->doomed) {
        fail_device(sim, "injected failure of queued work");
    } else if (!has_failed(sim) && hazards_check(sim, q->index, step)) {
        perform(q, step);
    }
    q->done = step->at.step;
    q->first = step->next;
    if (step->kind == WORK_SIGNAL || sim->closing || has_failed(sim))
        pthread_cond_broadcast(&sim->changed);
    free(step);
}

static bool can_run(const queue_state *q) {
    const simulated *sim = q->device;
    return q->first && (has_failed(sim) || sim->closing || q->reached < last_ticket(q)) &&
           q->first->at.after <= sim->queues[OTHER_QUEUE(q->index)].done;
}

static void *serve(void *argument) {
    queue_state *q = argument;
    simulated *sim = q->device;
    pthread_mutex_lock(&sim->lock);
    while (q->first || !sim->closing)
        if (can_run(q))
            run_first(q);
        else
            pthread_cond_wait(&sim->changed, &sim->lock);
    pthread_mutex_unlock(&sim->lock);
    return NULL;
}

bool queues_start(simulated *sim, sluice_fault *fault) {
    bool ok = true;
    for (sluice_queue i = 0; i < SLUICE_QUEUES; i++)
        sim->queues[i] = (queue_state){.device = sim, .index = i, .random = sim->settings.seed * 2 + i};
    for (queue_state *q = sim->queues; ok && q < sim->queues + SLUICE_QUEUES; q++)
        ok = q->has_thread = !pthread_create(&q->thread, NULL, serve, q);
    return ok || refuse(fault, "cannot start a thread");
}

void queues_stop(simulated *sim) {
    pthread_mutex_lock(&sim->lock);
    sim->closing = true;
    pthread_cond_broadcast(&sim->changed);
    pthread_mutex_unlock(&sim->lock);
    for (queue_state *q = sim->queues; q < sim->queues + SLUICE_QUEUES; q++) {
        if (q->has_thread)
            pthread_join(q->thread, NULL);
        buffer_free(&q->tickets);
        buffer_free(&q->staged);
    }
}

void queues_settle(simulated *sim) {
    pthread_cond_broadcast(&sim->changed);
    while (sim->queues[SLUICE_QUEUE_COMPUTE].first || sim->queues[SLUICE_QUEUE_TRANSFER].first)
        pthread_cond_wait(&sim->changed, &sim->lock);
}

/* The host's calls. */

static bool push(simulated *sim, sluice_queue queue, const work *step, sluice_fault *fault) {
    queue_state *q = &sim->queues[queue];
    work *added = malloc(sizeof *added);
    if (!added)
        return refuse(fault, "out of host memory");
    *added = *step;
    q->given.step += step->kind != WORK_SIGNAL;
    added->at = q->given;
    *(q->first ? &q->last->next : &q->first) = added;
    q->last = added;
    if (step->kind != WORK_SIGNAL) {
        hazards_note_given(sim, queue, added);
        counters_note_given(sim, queue, added);
    }
    return true;
}

static bool issue_ticket(simulated *sim, sluice_queue queue, uint64_t *ticket, sluice_fault *fault) {
    queue_state *q = &sim->queues[queue];
    if (!append(sim, &q->tickets, &(ticket_record){.at = q->given}, sizeof(ticket_record)))
        return refuse(fault, "out of host memory");
    if (!push(sim, queue, &(work){.kind = WORK_SIGNAL}, fault)) {
        q->tickets.size -= sizeof(ticket_record);
        return false;
    }
    *ticket = last_ticket(q);
    pthread_cond_broadcast(&sim->changed);
    return true;
}

static bool check_ticket(simulated *sim, sluice_queue queue, uint64_t ticket, sluice_fault *fault) {
    return (ticket && ticket <= last_ticket(&sim->queues[queue])) ||
           violate(sim, fault, "a ticket was never issued");
}

static void come_after(queue_state *q, uint64_t step_of_other) {
    q->given.after = MAX(q->given.after, step_of_other);
}

static void learn_done(simulated *sim, sluice_queue queue, uint64_t step) {
    sim->queues[queue].waited = MAX(sim->queues[queue].waited, step);
    come_after(&sim->queues[OTHER_QUEUE(queue)], step);
    hazards_check_staging(sim, queue);
}

static bool await(simulated *sim, sluice_queue queue, uint64_t ticket, sluice_fault *fault) {
    queue_state *q = &sim->queues[queue];
    while (q->reached < ticket)
        pthread_cond_wait(&sim->changed, &sim->lock);
    learn_done(sim, queue, ticket_at(q, ticket)->at.step);
    learn_done(sim, OTHER_QUEUE(queue), ticket_at(q, ticket)->at.after);
    return !has_failed(sim) || refuse(fault, "%s", sim->failure.message);
}

bool queues_submit(simulated *sim, sluice_queue queue, const work *step, sluice_fault *fault) {
    uint64_t ticket = 0;
    return push(sim, queue, step, fault) &&
           (!settings_list_has(sim->settings.missing, SLUICE_QUEUEING) ||
            (issue_ticket(sim, queue, &ticket, fault) && await(sim, queue, ticket, fault)));
}

static bool signal_queue(void *device, sluice_queue queue, uint64_t *ticket, sluice_fault *fault) {
    return leave(device, enter(device, "signal", fault) && issue_ticket(device, queue, ticket, fault));
}

static bool wait_for(void *device, sluice_queue queue, uint64_t ticket, sluice_fault *fault) {
    return leave(device, enter(device, "wait", fault) && check_ticket(device, queue, ticket, fault) &&
                             await(device, queue, ticket, fault));
}

static bool order(void *device, sluice_queue queue, uint64_t ticket_of_other, sluice_fault *fault) {
    simulated *sim = device;
    bool ok = enter(sim, "order", fault) && check_ticket(sim, OTHER_QUEUE(queue), ticket_of_other, fault);
    if (ok)
        come_after(&sim->queues[queue],
                   ticket_at(&sim->queues[OTHER_QUEUE(queue)], ticket_of_other)->at.step);
    return leave(sim, ok);
}

static bool reached_at(void *device, sluice_queue queue, uint64_t ticket, double *seconds,
                       sluice_fault *fault) {
    simulated *sim = device;
    queue_state *q = &sim->queues[queue];
    bool ok = enter(sim, "reached_at", fault) && check_ticket(sim, queue, ticket, fault);
    if (ok && (ticket > q->reached || ticket_at(q, ticket)->at.step > q->waited ||
               last_ticket(q) - ticket >= SLUICE_TIMED_TICKETS))
        ok = violate(sim, fault, "the time was asked of a ticket that is too old or was not waited for");
    if (ok)
        *seconds = ticket_at(q, ticket)->reached_at;
    return leave(sim, ok);
}

const sluice_queue_table simulated_queues = {sizeof simulated_queues, signal_queue, wait_for, order};
const sluice_timestamp_table simulated_timestamps = {sizeof simulated_timestamps, reached_at};
