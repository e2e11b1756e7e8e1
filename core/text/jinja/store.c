/* Concatenation, the one way in which text and lists are built.
 *
 * A store is a block with spare room on both sides of its contents. A value that touches an end of the
 * contents grows into that room without disturbing any other view of them, which makes `ns.out = ns.out + x`
 * linear. A store of text has a second block after the first, with one mark for each byte. */
#include "text/jinja/value.h"

#include <string.h>

enum { LEAST_ROOM = 3 * sizeof(value) };

typedef struct store {
    size_t begin, end, capacity; /* in bytes */
    char data[];
} store;

static size_t size_of(value v) {
    return v.length * (v.kind == VALUE_TEXT ? 1 : sizeof(value));
}

const char *text_marks(value text) {
    return text.store ? text.bytes + text.store->capacity : NULL;
}

static void put(run *r, store *s, size_t offset, value v) {
    run_spend_bytes(r, size_of(v));
    char *place = s->data + offset;
    if (v.kind != VALUE_TEXT) {
        for (size_t i = 0; i < v.length; i++)
            ((value *)place)[i] = item_at(v, i);
        return;
    }
    memcpy(place, v.bytes, v.length);
    if (v.store)
        memcpy(place + s->capacity, text_marks(v), v.length);
    else
        memset(place + s->capacity, v.mark, v.length);
}

/* A value that has outgrown one store is likely to go on growing, and gets more room on that side. */
static store *store_new(run *r, value a, value b) {
    size_t size = size_of(a) + size_of(b);
    bool grows_right = a.store && a.length >= b.length, grows_left = b.store && b.length > a.length;
    size_t before = roundup(grows_left ? size : size / 8, sizeof(value));
    size_t after = roundup(MAX(grows_right ? size : size / 8, LEAST_ROOM), sizeof(value));
    size_t capacity = before + size + after;
    store *s = run_alloc(r, 1, sizeof *s + capacity * (a.kind == VALUE_TEXT ? 2 : 1));
    s->capacity = capacity;
    s->begin = before;
    s->end = s->begin + size;
    put(r, s, s->begin, a);
    put(r, s, s->begin + size_of(a), b);
    return s;
}

static bool has_room_after(value v, size_t size) {
    const store *s = v.store;
    return s && v.bytes + size_of(v) == s->data + s->end && size <= s->capacity - s->end;
}

static bool has_room_before(value v, size_t size) {
    const store *s = v.store;
    return s && v.bytes == s->data + s->begin && size <= s->begin;
}

value value_extend(run *r, value a, value b) {
    if (size_of(a) + size_of(b) > JINJA_MAX_TEXT)
        run_fail(r, "over the limit of %d MiB for the output, a string or a list", JINJA_MAX_TEXT >> 20);
    value whole = {.kind = a.kind, .length = a.length + b.length, .is_ascii = a.is_ascii && b.is_ascii};
    if (has_room_after(a, size_of(b))) {
        put(r, a.store, a.store->end, b);
        a.store->end += size_of(b);
        whole.store = a.store;
        whole.bytes = a.bytes;
        return whole;
    }
    if (has_room_before(b, size_of(a))) {
        b.store->begin -= size_of(a);
        put(r, b.store, b.store->begin, a);
        whole.store = b.store;
    } else {
        whole.store = store_new(r, a, b);
    }
    whole.bytes = whole.store->data + whole.store->begin;
    return whole;
}

value value_concatenate(run *r, value a, value b) {
    if (a.length && b.length)
        return value_extend(r, a, b);
    value whole = with_kind(a.kind, a.length ? a : b);
    whole.is_markup = false;
    return whole;
}
