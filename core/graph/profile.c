#include "graph/profile.h"

#include "base/clock.h"

#include <stdlib.h>

enum { MOST_TRACED = 200000 };

bool profile_init(profile *p, const site *sites, size_t site_count, sluice_error *err) {
    *p = (profile){.sites = sites, .site_count = site_count};
    p->lines = allocate(site_count * ACTIVITIES, sizeof *p->lines, err);
    p->clock_offsets = allocate(site_count, sizeof *p->clock_offsets, err);
    return p->lines && p->clock_offsets;
}

void profile_free(profile *p) {
    free(p->lines);
    free(p->clock_offsets);
    buffer_free(&p->trace);
}

static bool is_queued(const activity *a) {
    return a->site->device->queues && a->kind != ACTIVITY_WAIT;
}

static bool record(profile *p, const activity *a, sluice_error *err) {
    profile_line *line = &p->lines[(a->site - p->sites) * ACTIVITIES + a->kind];
    line->calls++;
    line->seconds += a->end - a->begin;
    line->amount += a->amount;
    return !p->tracing || p->trace.size == MOST_TRACED * sizeof *a ||
           buffer_append(&p->trace, a, sizeof *a, err);
}

/* Waits for the ticket, and gives the time at which it was reached, on the host's clock. */
static bool reached_at(const profile *p, const site *s, sluice_queue queue, uint64_t ticket, double *seconds,
                       sluice_error *err) {
    const device *d = s->device;
    sluice_fault fault = {0};
    if (!link_wait(s->link, queue, ticket, err))
        return false;
    if (!d->timestamps->reached_at(d->handle, queue, ticket, seconds, &fault))
        return device_failed(d, "tell the time", &fault, err);
    *seconds += p->clock_offsets[s - p->sites];
    return true;
}

/* The older ones have mostly ended, so waiting for them disturbs little. */
bool profile_settle(profile *p, size_t kept, sluice_error *err) {
    size_t count = p->queued_count - kept;
    bool ok = true;
    for (activity *a = p->queued; ok && a < p->queued + count; a++) {
        sluice_queue queue = activity_queue(a);
        uint64_t age = link_last_ticket(a->site->link, queue) - a->tickets[0];
        ok = (age >= SLUICE_TIMED_TICKETS || (reached_at(p, a->site, queue, a->tickets[0], &a->begin, err) &&
                                              reached_at(p, a->site, queue, a->tickets[1], &a->end, err))) &&
             record(p, a, err);
    }
    memmove(p->queued, p->queued + count, kept * sizeof *p->queued);
    p->queued_count = kept;
    return ok;
}

bool profile_trace(profile *p, bool on, sluice_error *err) {
    if (!profile_settle(p, 0, err))
        return false;
    for (size_t i = 0; on && i < p->site_count; i++) {
        const site *s = &p->sites[i];
        uint64_t ticket;
        double seconds;
        if (!s->link || !s->device->timestamps)
            continue;
        if (!link_signal(s->link, SLUICE_QUEUE_COMPUTE, &ticket, err) ||
            !reached_at(p, s, SLUICE_QUEUE_COMPUTE, ticket, &seconds, err))
            return false;
        p->clock_offsets[i] += clock_seconds() - seconds;
    }
    p->tracing = on;
    return true;
}

static bool is_stamped(const profile *p, const activity *a) {
    return p->tracing && is_queued(a) && a->site->device->timestamps;
}

bool profile_begin(profile *p, activity *a, sluice_error *err) {
    a->begin = is_queued(a) ? 0 : clock_seconds();
    return !is_stamped(p, a) || link_signal(a->site->link, activity_queue(a), &a->tickets[0], err);
}

bool profile_end(profile *p, activity *a, sluice_error *err) {
    a->end = is_queued(a) ? 0 : clock_seconds();
    if (!is_stamped(p, a))
        return record(p, a, err);
    if (!link_signal(a->site->link, activity_queue(a), &a->tickets[1], err))
        return false;
    p->queued[p->queued_count++] = *a;
    return p->queued_count < MOST_QUEUED_ACTIVITIES || profile_settle(p, MOST_QUEUED_ACTIVITIES / 2, err);
}

void profile_routing(profile *p, const uint32_t *loads, uint32_t experts) {
    uint32_t least = UINT32_MAX, most = 0, unused = 0;
    double picks = 0;
    for (uint32_t e = 0; e < experts; e++) {
        least = MIN(least, loads[e]);
        most = MAX(most, loads[e]);
        unused += !loads[e];
        picks += loads[e];
    }
    routing_totals *totals = &p->routing;
    totals->routings++;
    totals->experts = experts;
    totals->mean += picks / experts;
    totals->least += least;
    totals->most += most;
    totals->unused += (double)unused / experts;
}
