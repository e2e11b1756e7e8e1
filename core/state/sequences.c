#include "state/sequences.h"

#include <stdlib.h>

bool sequences_init(sequences *s, executor *e, sluice_error *err) {
    const sluice_model *model = e->plan->model;
    model_capacity capacity = e->plan->capacity;
    *s = (sequences){.each = allocate(capacity.sequences, sizeof *s->each, err),
                     .count = (int32_t)capacity.sequences,
                     .executor = e,
                     .recurrent = model_has_state(model, STATE_RECURRENT)};
    uint32_t window = model_has_state(model, STATE_WINDOW) ? model->dims.window : 0;
    return s->each && kv_pages_init(&s->caches[STATE_FULL], capacity, 0, err) &&
           kv_pages_init(&s->caches[STATE_WINDOW], capacity, window, err);
}

void sequences_free(sequences *s) {
    for (size_t kind = 0; kind < CACHE_KINDS; kind++)
        kv_pages_free(&s->caches[kind]);
    free(s->each);
}

void sequences_append(sequences *s, int32_t sequence, int32_t slots[CACHE_KINDS]) {
    for (size_t kind = 0; kind < CACHE_KINDS; kind++)
        slots[kind] = kv_pages_append(&s->caches[kind], sequence, s->each[sequence].length);
    s->each[sequence].length++;
    s->held++;
}

void sequences_recycle(sequences *s, int32_t sequence) {
    const sequence_state *state = &s->each[sequence];
    kv_pages_recycle(&s->caches[STATE_WINDOW], sequence, state->length, state->snapshots);
}

static size_t snapshot_row(const sequences *s, int32_t sequence, size_t snapshot) {
    return s->count + (size_t)sequence * SLUICE_SNAPSHOTS + snapshot;
}

/* A failure costs only the snapshot. If the device is lost, the next pass says so. */
static bool copy_recurrent_rows(const sequences *s, size_t to, size_t from) {
    sluice_error ignored;
    for (const graph_value *value = s->executor->plan->graph.values; value; value = value->next) {
        uint64_t bytes = value->recurrent_row_bytes;
        if (bytes && !executor_copy_state(s->executor, value, to * bytes, from * bytes, bytes, &ignored))
            return false;
    }
    return true;
}

/* A snapshot is always of a beginning of the present text, and later tokens never overwrite its slots. So a
 * window's needs no copy: its pages are merely not recycled. */
void sequences_snapshot(sequences *s, int32_t sequence) {
    sequence_state *state = &s->each[sequence];
    size_t earliest = 0;
    for (size_t i = 0; i < SLUICE_SNAPSHOTS; i++) {
        if (state->snapshots[i] == state->length)
            return;
        if (state->snapshots[i] < state->snapshots[earliest])
            earliest = i;
    }
    bool taken = !s->recurrent || copy_recurrent_rows(s, snapshot_row(s, sequence, earliest), sequence);
    state->snapshots[earliest] = taken ? state->length : 0;
    sequences_recycle(s, sequence);
}

/* Goes back to the latest snapshot at or before `length`, and returns its length. Position 0 needs none. */
static int32_t restore_recurrent(const sequences *s, int32_t sequence, int32_t length) {
    const int32_t *snapshots = s->each[sequence].snapshots;
    int32_t kept = 0;
    size_t latest = 0;
    for (size_t i = 0; i < SLUICE_SNAPSHOTS; i++)
        if (snapshots[i] > kept && snapshots[i] <= length) {
            kept = snapshots[i];
            latest = i;
        }
    return kept && copy_recurrent_rows(s, sequence, snapshot_row(s, sequence, latest)) ? kept : 0;
}

int32_t sequences_truncate(sequences *s, int32_t sequence, int32_t length) {
    sequence_state *state = &s->each[sequence];
    if (length >= state->length)
        return state->length;
    length = MAX(0, length);
    length = s->recurrent ? restore_recurrent(s, sequence, length)
                          : kv_pages_resumable(&s->caches[STATE_WINDOW], sequence, length);
    for (size_t kind = 0; kind < CACHE_KINDS; kind++)
        kv_pages_truncate(&s->caches[kind], sequence, state->length, length);
    for (size_t i = 0; i < SLUICE_SNAPSHOTS; i++)
        if (state->snapshots[i] > length)
            state->snapshots[i] = 0;
    s->held -= state->length - length;
    state->length = length;
    sequences_recycle(s, sequence);
    return length;
}
