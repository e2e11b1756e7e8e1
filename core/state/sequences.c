#include "state/sequences.h"

#include <stdlib.h>

bool sequences_init(sequences *s, const sluice_model *model, const graph *g, model_capacity capacity,
                    sluice_error *err) {
    *s = (sequences){.each = allocate(capacity.sequences, sizeof *s->each, err),
                     .count = (int32_t)capacity.sequences,
                     .recurrent = model_has_state(model, STATE_RECURRENT) ? g : NULL};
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

static void copy_recurrent_rows(const sequences *s, size_t to, size_t from) {
    for (const graph_value *value = s->recurrent->values; value; value = value->next) {
        if (!value->recurrent_row_bytes)
            continue;
        char *rows = (char *)value->buffer + value->offset;
        memcpy(rows + to * value->recurrent_row_bytes, rows + from * value->recurrent_row_bytes,
               value->recurrent_row_bytes);
    }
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
    state->snapshots[earliest] = state->length;
    if (s->recurrent)
        copy_recurrent_rows(s, snapshot_row(s, sequence, earliest), sequence);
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
    if (kept)
        copy_recurrent_rows(s, sequence, snapshot_row(s, sequence, latest));
    return kept;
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
