#include "state/sequences.h"

#include <stdlib.h>

bool sequences_init(sequences *s, executor *e, sluice_error *err) {
    const sluice_model *model = e->plan->model;
    model_capacity capacity = e->plan->capacity;
    *s = (sequences){.each = allocate(capacity.sequences, sizeof *s->each, err),
                     .count = (int32_t)capacity.sequences,
                     .recurrent = model_has_state(model, STATE_RECURRENT)};
    uint32_t window = model_has_state(model, STATE_WINDOW) ? model->dims.window : 0;
    return s->each && state_parts_init(&s->parts, &e->plan->graph, e, err) &&
           kv_pages_init(&s->caches[STATE_FULL], capacity, 0, err) &&
           kv_pages_init(&s->caches[STATE_WINDOW], capacity, window, err);
}

void sequences_free(sequences *s) {
    for (size_t kind = 0; kind < CACHE_KINDS; kind++)
        kv_pages_free(&s->caches[kind]);
    state_parts_free(&s->parts);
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
    return state_parts_copy(&s->parts, STATE_RECURRENT, (int32_t)to, (int32_t)from, &ignored);
}

static bool has_snapshot(const sequence_state *state) {
    for (size_t i = 0; i < SLUICE_SNAPSHOTS; i++)
        if (state->snapshots[i] == state->length)
            return true;
    return false;
}

/* The mark's, or else the earliest. */
static size_t snapshot_to_replace(const sequence_state *state) {
    size_t earliest = 0;
    for (size_t i = 0; i < SLUICE_SNAPSHOTS; i++) {
        if (state->mark && state->snapshots[i] == state->mark)
            return i;
        if (state->snapshots[i] < state->snapshots[earliest])
            earliest = i;
    }
    return earliest;
}

/* A snapshot is always of a beginning of the present text, and later tokens never overwrite its slots. So a
 * window's needs no copy: its pages are merely not recycled. */
void sequences_snapshot(sequences *s, int32_t sequence) {
    sequence_state *state = &s->each[sequence];
    if (has_snapshot(state)) {
        state->mark = state->mark == state->length ? 0 : state->mark;
        return;
    }
    size_t index = snapshot_to_replace(state);
    bool taken = !s->recurrent || copy_recurrent_rows(s, snapshot_row(s, sequence, index), sequence);
    state->snapshots[index] = taken ? state->length : 0;
    state->mark = 0;
    sequences_recycle(s, sequence);
}

void sequences_mark(sequences *s, int32_t sequence) {
    sequence_state *state = &s->each[sequence];
    if (!s->recurrent || has_snapshot(state))
        return;
    sequences_snapshot(s, sequence);
    state->mark = state->length;
}

int32_t sequences_resumable(const sequences *s, int32_t sequence, int32_t length) {
    const sequence_state *state = &s->each[sequence];
    if (length >= state->length)
        return state->length;
    if (!s->recurrent)
        return kv_pages_resumable(&s->caches[STATE_WINDOW], sequence, MAX(0, length));
    int32_t latest = 0; /* position 0 needs no snapshot */
    for (size_t i = 0; i < SLUICE_SNAPSHOTS; i++)
        if (state->snapshots[i] <= length)
            latest = MAX(latest, state->snapshots[i]);
    return latest;
}

static bool restore_recurrent(const sequences *s, int32_t sequence, int32_t length) {
    for (size_t i = 0; i < SLUICE_SNAPSHOTS; i++)
        if (s->each[sequence].snapshots[i] == length)
            return copy_recurrent_rows(s, sequence, snapshot_row(s, sequence, i));
    return false;
}

int32_t sequences_truncate(sequences *s, int32_t sequence, int32_t length) {
    sequence_state *state = &s->each[sequence];
    if (length >= state->length)
        return state->length;
    length = sequences_resumable(s, sequence, length);
    if (length && s->recurrent && !restore_recurrent(s, sequence, length))
        length = 0;
    for (size_t kind = 0; kind < CACHE_KINDS; kind++)
        kv_pages_truncate(&s->caches[kind], sequence, state->length, length);
    for (size_t i = 0; i < SLUICE_SNAPSHOTS; i++)
        if (state->snapshots[i] > length)
            state->snapshots[i] = 0;
    state->mark = state->mark > length ? 0 : state->mark;
    s->held -= state->length - length;
    state->length = length;
    sequences_recycle(s, sequence);
    return length;
}

void sequences_reset(sequences *s, int32_t sequence, int32_t length) {
    sequence_state *state = &s->each[sequence];
    kv_pages_truncate(&s->caches[STATE_FULL], sequence, state->length, length);
    kv_pages_extend(&s->caches[STATE_FULL], sequence, state->length, length);
    kv_pages_truncate(&s->caches[STATE_WINDOW], sequence, state->length, 0);
    kv_pages_extend(&s->caches[STATE_WINDOW], sequence, 0, length);
    s->held += length - state->length;
    *state = (sequence_state){.length = length};
}

bool sequences_copy_page(const sequences *s, int32_t to, int32_t from, int32_t page, sluice_error *err) {
    const kv_pages *full = &s->caches[STATE_FULL];
    return state_parts_copy(&s->parts, STATE_FULL, kv_pages_row(full, to)[page],
                            kv_pages_row(full, from)[page], err);
}
