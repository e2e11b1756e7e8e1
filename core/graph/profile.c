#include "graph/profile.h"

#include "base/clock.h"
#include "base/report.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_TRACED = 200000 };

typedef struct profile_line {
    uint64_t calls;
    double seconds, amount;
} profile_line;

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

static sluice_queue queue_of(const activity *a) {
    return a->kind == ACTIVITY_UPLOAD ? SLUICE_QUEUE_TRANSFER : SLUICE_QUEUE_COMPUTE;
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
        return FAIL(err, "the device %s failed to tell the time: %s", d->info.name, fault_text(&fault));
    *seconds += p->clock_offsets[s - p->sites];
    return true;
}

/* Times all but the newest `kept` of the queued activities. The older ones have mostly ended, so waiting for
 * them disturbs little. */
static bool settle(profile *p, size_t kept, sluice_error *err) {
    size_t count = p->queued_count - kept;
    bool ok = true;
    for (activity *a = p->queued; ok && a < p->queued + count; a++) {
        sluice_queue queue = queue_of(a);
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
    if (!settle(p, 0, err))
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
    return !is_stamped(p, a) || link_signal(a->site->link, queue_of(a), &a->tickets[0], err);
}

bool profile_end(profile *p, activity *a, sluice_error *err) {
    a->end = is_queued(a) ? 0 : clock_seconds();
    if (!is_stamped(p, a))
        return record(p, a, err);
    if (!link_signal(a->site->link, queue_of(a), &a->tickets[1], err))
        return false;
    p->queued[p->queued_count++] = *a;
    return p->queued_count < MOST_QUEUED_ACTIVITIES || settle(p, MOST_QUEUED_ACTIVITIES / 2, err);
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

/* Reports. */

static const char *activity_name(uint32_t kind) {
    static const char *const names[] = {"upload", "send", "fetch", "wait"};
    return kind < SLUICE_OP_KINDS ? op_describe(kind)->name : names[kind - SLUICE_OP_KINDS];
}

/* The lines of the kinds from `first` up to `end`, with their amounts under the given name. */
static json_t *describe_lines(const profile *p, uint32_t first, uint32_t end, const char *what,
                              const char *amount) {
    json_t *list = json_array();
    for (size_t i = 0; i < p->site_count; i++)
        for (uint32_t kind = first; kind < end; kind++) {
            const profile_line *line = &p->lines[i * ACTIVITIES + kind];
            if (line->calls)
                report_append(&list,
                              json_pack("{ss ss sI sf sf}", what, activity_name(kind), "device",
                                        p->sites[i].device->info.name, "calls", (json_int_t)line->calls,
                                        "seconds", line->seconds, amount, line->amount));
        }
    return list;
}

static json_t *describe_routing(routing_totals r) {
    double count = (double)r.routings;
    return json_pack("{si sf sf sf sf}", "count", (int)r.experts, "mean_tokens", r.mean / count, "min_tokens",
                     r.least / count, "max_tokens", r.most / count, "unused_share", r.unused / count);
}

/* Whole ones, since a report gives other numbers only six digits. */
static json_int_t microseconds(double seconds) {
    return llround(seconds * 1e6);
}

/* Events of the Chrome trace format: a process for each device, with threads for its queues and the waiting.
 */
static json_t *describe_trace(const profile *p) {
    static const char *const threads[] = {"compute", "transfer", "host waiting"};
    json_t *events = json_array();
    for (int pid = 0; pid < (int)p->site_count; pid++) {
        const char *metadata = "{ss ss si si s{ss}}";
        report_append(&events, json_pack(metadata, "ph", "M", "name", "process_name", "pid", pid, "tid", 0,
                                         "args", "name", p->sites[pid].device->info.name));
        for (int tid = 0; tid < (int)COUNT_OF(threads); tid++)
            report_append(&events, json_pack(metadata, "ph", "M", "name", "thread_name", "pid", pid, "tid",
                                             tid, "args", "name", threads[tid]));
    }
    const activity *all = (const activity *)p->trace.data;
    for (size_t i = 0; i < p->trace.size / sizeof *all; i++) {
        const activity *a = &all[i];
        if (a->end > 0)
            report_append(&events, json_pack("{ss ss si si sI sI s{si}}", "ph", "X", "name",
                                             activity_name(a->kind), "pid", (int)(a->site - p->sites), "tid",
                                             a->kind == ACTIVITY_WAIT ? SLUICE_QUEUES : (int)queue_of(a),
                                             "ts", microseconds(a->begin), "dur",
                                             microseconds(a->end) - microseconds(a->begin), "args", "layer",
                                             a->layer));
    }
    return events;
}

char *profile_report(profile *p, sluice_error *err) {
    if (!settle(p, 0, err))
        return NULL;
    pick_totals picks = p->picks;
    json_t *report = json_pack("{so so}", "ops", describe_lines(p, 0, SLUICE_OP_KINDS, "op", "operations"),
                               "links", describe_lines(p, SLUICE_OP_KINDS, ACTIVITIES, "activity", "bytes"));
    bool failed = p->routing.routings && json_object_set_new(report, "experts", describe_routing(p->routing));
    if (picks.resident + picks.streamed + picks.on_cpu)
        failed |=
            json_object_set_new(report, "picks",
                                json_pack("{sI sI sI}", "resident", (json_int_t)picks.resident, "streamed",
                                          (json_int_t)picks.streamed, "cpu", (json_int_t)picks.on_cpu));
    failed |= p->tracing && json_object_set_new(report, "traceEvents", describe_trace(p));
    memset(p->lines, 0, p->site_count * ACTIVITIES * sizeof *p->lines);
    p->routing = (routing_totals){0};
    p->picks = (pick_totals){0};
    p->trace.size = 0;
    if (failed)
        json_decref(report);
    return report_text(failed ? NULL : report, err);
}
