#include "text/reply/pieces.h"

#include "text/unicode.h"

#include <string.h>

typedef struct {
    sluice_piece_kind kind;
    size_t start, length;
} record;

/* Searched for by Knuth, Morris and Pratt's method. */
typedef struct stop_string {
    const char *text;
    size_t length, matched;
    size_t *fallback; /* by bytes matched: the longest shorter match that they end with */
} stop_string;

static size_t extend_match(const stop_string *stop, size_t matched, char byte) {
    while (matched && stop->text[matched] != byte)
        matched = stop->fallback[matched];
    return matched + (stop->text[matched] == byte);
}

bool pieces_open(pieces *out, const char *const *stops, size_t stop_count, sluice_error *err) {
    *out = (pieces){.stopped = -1, .stop_count = stop_count};
    out->stops = arena_alloc(&out->stop_memory, stop_count, sizeof *out->stops, err);
    for (size_t i = 0; out->stops && i < stop_count; i++) {
        stop_string *stop = &out->stops[i];
        stop->length = strlen(stops[i]);
        if (utf8_valid_length(stops[i], stop->length) < stop->length)
            return FAIL(err, "stop string %zu is not valid UTF-8", i + 1);
        stop->text = arena_text(&out->stop_memory, stops[i], stop->length, err);
        stop->fallback = arena_alloc(&out->stop_memory, stop->length + 1, sizeof *stop->fallback, err);
        if (!stop->text || !stop->fallback)
            return false;
        for (size_t n = 1; n < stop->length; n++)
            stop->fallback[n + 1] = extend_match(stop, stop->fallback[n], stop->text[n]);
    }
    return out->stops;
}

void pieces_close(pieces *out) {
    buffer_free(&out->text);
    buffer_free(&out->records);
    buffer_free(&out->blank);
    buffer_free(&out->held);
    arena_free(&out->stop_memory);
}

void pieces_append(pieces *out, buffer *to, const void *bytes, size_t length) {
    out->failed = out->failed || !buffer_append(to, bytes, length, out->err);
}

static void enqueue(pieces *out, sluice_piece_kind kind, const char *text, size_t length) {
    if (!length || out->stopped >= 0 || out->failed)
        return;
    size_t count = out->records.size / sizeof(record);
    if (out->taken == count)
        out->text.size = out->records.size = out->taken = count = 0;
    record *last = count ? (record *)out->records.data + count - 1 : NULL;
    if (last && last->kind == kind && kind != SLUICE_PIECE_CALL)
        last->length += length;
    else
        pieces_append(out, &out->records, &(record){kind, out->text.size, length}, sizeof(record));
    pieces_append(out, &out->text, text, length);
}

/* Lets go of all held text but its last `kept` bytes. */
static void release(pieces *out, size_t kept) {
    size_t length = out->held.size - out->released - kept;
    if (length)
        enqueue(out, SLUICE_PIECE_TEXT, out->held.data + out->released, length);
    out->released += length;
    if (!kept)
        out->held.size = out->released = 0;
}

static void add_text(pieces *out, const char *text, size_t length) {
    if (!length || out->stopped >= 0)
        return;
    size_t kept = 0, used = 0;
    const stop_string *found = NULL;
    for (; used < length && !found; used++) {
        kept = 0;
        for (stop_string *stop = out->stops; stop < out->stops + out->stop_count; stop++) {
            stop->matched = stop->length ? extend_match(stop, stop->matched, text[used]) : 0;
            kept = MAX(kept, stop->matched);
            if (stop->length && stop->matched == stop->length && (!found || stop->length > found->length))
                found = stop;
        }
    }
    pieces_append(out, &out->held, text, used);
    if (!out->failed)
        release(out, found ? found->length : kept);
    if (found)
        out->stopped = (int32_t)(found - out->stops);
}

void pieces_add(pieces *out, sluice_piece_kind kind, const char *text, size_t length) {
    release(out, 0);
    for (size_t i = 0; i < out->stop_count; i++)
        out->stops[i].matched = 0;
    enqueue(out, kind, text, length);
}

static void pass_on(pieces *out, sluice_piece_kind kind, const char *text, size_t length) {
    if (kind == SLUICE_PIECE_TEXT)
        add_text(out, text, length);
    else
        pieces_add(out, kind, text, length);
}

void pieces_add_prose(pieces *out, sluice_piece_kind kind, const char *text, size_t length, bool may_end) {
    for (; out->skips_blank && length && is_space(*text); length--)
        text++;
    size_t solid = length;
    while (may_end && solid && is_space(text[solid - 1]))
        solid--;
    if (solid) {
        pass_on(out, kind, out->blank.data, out->blank.size);
        pass_on(out, kind, text, solid);
        out->blank.size = 0;
        out->skips_blank = false;
        out->has_text |= kind == SLUICE_PIECE_TEXT;
    }
    pieces_append(out, &out->blank, text + solid, length - solid);
}

void pieces_trim(pieces *out) {
    out->skips_blank = true;
    /* Text may go on after a call, and its words must not run together. */
    if (!out->has_text)
        out->blank.size = 0;
}

void pieces_finish(pieces *out) {
    if (!out->skips_blank)
        add_text(out, out->blank.data, out->blank.size);
    out->blank.size = 0;
    release(out, 0);
}

bool pieces_next(pieces *out, sluice_piece *piece) {
    if (out->failed || out->taken == out->records.size / sizeof(record))
        return false;
    record next = ((const record *)out->records.data)[out->taken++];
    *piece = (sluice_piece){next.kind, out->text.data + next.start, next.length};
    return true;
}
