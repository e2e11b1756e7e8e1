/* A profile as JSON, with its Chrome trace. */
#include "base/report.h"
#include "graph/profile.h"

#include <math.h>
#include <string.h>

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
            report_append(
                &events, json_pack("{ss ss si si sI sI s{si}}", "ph", "X", "name", activity_name(a->kind),
                                   "pid", (int)(a->site - p->sites), "tid",
                                   a->kind == ACTIVITY_WAIT ? SLUICE_QUEUES : (int)activity_queue(a), "ts",
                                   microseconds(a->begin), "dur",
                                   microseconds(a->end) - microseconds(a->begin), "args", "layer", a->layer));
    }
    return events;
}

char *profile_report(profile *p, sluice_error *err) {
    if (!profile_settle(p, 0, err))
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
