/* Counts what the host gives the device, and reports it as a line of JSON. No count depends on timing. */
#include "simulated.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

/* Where a late upload from imported memory begins (+1) or ends (-1). */
typedef struct {
    uintptr_t address;
    int change;
} upload_edge;

void counters_reset(counters *counted) {
    buffer_free(&counted->uploads);
    *counted = (counters){0};
}

/* A copy overlaps compute if some op is put neither before nor after it. */
static void note_overlap(simulated *sim, uint64_t first_overlapped) {
    counters *c = &sim->counted;
    uint64_t last_copy = sim->queues[SLUICE_QUEUE_TRANSFER].given.step;
    c->overlapped_copies += last_copy - MAX(first_overlapped - 1, c->last_judged_copy);
    c->last_judged_copy = last_copy;
}

void counters_note_given(simulated *sim, sluice_queue queue, const work *step) {
    counters *c = &sim->counted;
    if (step->kind == WORK_OP) {
        c->ops++;
        c->last_op = step->at.step;
        note_overlap(sim, step->at.after + 1);
        return;
    }
    c->copies[queue]++;
    c->bytes[queue] += step->from.bytes;
    c->late_copies[queue] += c->ops > 0;
    c->late_bytes[queue] += c->ops ? step->from.bytes : 0;
    if (queue == SLUICE_QUEUE_TRANSFER && c->last_op > step->at.after)
        note_overlap(sim, step->at.step);
    if (c->ops && step->from.block->kind == BLOCK_IMPORT) {
        uintptr_t address = (uintptr_t)step->from.block->data + step->from.offset;
        upload_edge edges[] = {{address, 1}, {address + step->from.bytes, -1}};
        append(sim, &c->uploads, edges, sizeof edges);
    }
}

static int by_address(const void *left, const void *right) {
    const upload_edge *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* {"1": the imported bytes that were uploaded once, "2": those uploaded twice, ...} */
static json_t *bytes_by_uploads(buffer *uploads) {
    json_t *counts = json_object();
    upload_edge *edges = (upload_edge *)uploads->data;
    size_t count = ITEM_COUNT(*uploads, upload_edge);
    if (count)
        qsort(edges, count, sizeof *edges, by_address);
    int times = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        char key[16];
        times += edges[i].change;
        snprintf(key, sizeof key, "%d", times);
        json_int_t bytes = (json_int_t)(edges[i + 1].address - edges[i].address);
        if (times && bytes)
            json_object_set_new(counts, key,
                                json_integer(json_integer_value(json_object_get(counts, key)) + bytes));
    }
    return counts;
}

static json_t *queue_counts(const counters *c, sluice_queue queue) {
    return json_pack("{sI sI sI sI}", "late_copies", c->late_copies[queue], "copies", c->copies[queue],
                     "bytes", c->bytes[queue], "late_bytes", c->late_bytes[queue]);
}

void counters_write(simulated *sim) {
    counters *c = &sim->counted;
    FILE *file = sim->settings.report ? fopen(sim->settings.report, "ae") : NULL;
    if (!file)
        return;
    json_t *report =
        json_pack("{ss ss sI ss? sI sI sI sI sI sI so so so}", "device", sim->name, "violation",
                  sim->violation.message, "calls", sim->calls, "injected", sim->injected, "ops", c->ops,
                  "replays", c->replays, "allocations", c->allocations, "late_allocations",
                  c->late_allocations, "peak_bytes", c->peak_bytes, "overlapped_copies", c->overlapped_copies,
                  "compute", queue_counts(c, SLUICE_QUEUE_COMPUTE), "transfer",
                  queue_counts(c, SLUICE_QUEUE_TRANSFER), "bytes_by_uploads", bytes_by_uploads(&c->uploads));
    if (json_dumpf(report, file, 0) | (fputc('\n', file) == EOF) | fclose(file))
        perror(sim->settings.report);
    json_decref(report);
}
