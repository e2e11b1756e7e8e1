/* The writing of answers: bytes, JSON and server-sent events. */
#include "exchange.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utf8proc.h>

static bool append(bytes *to, const void *data, size_t length) {
    if (to->length + length >= to->capacity) {
        size_t capacity = MAX(to->length + length + 1, 2 * to->capacity);
        char *larger = realloc(to->data, capacity);
        if (!larger)
            return false;
        to->data = larger;
        to->capacity = capacity;
    }
    if (length)
        memcpy(to->data + to->length, data, length);
    to->length += length;
    to->data[to->length] = '\0';
    return true;
}

bool add_bytes(exchange *x, bytes *to, const void *data, size_t length) {
    return had_memory(x, append(to, data, length));
}

typedef struct {
    bytes *to;
    bool ok;
} dump;

/* A failure lasts, since jansson overlooks one within a key. */
static int append_dumped(const char *data, size_t length, void *argument) {
    dump *d = argument;
    d->ok = d->ok && append(d->to, data, length);
    return d->ok ? 0 : -1;
}

static bool append_text(bytes *to, const char *text) {
    return append(to, text, strlen(text));
}

static bool append_json(bytes *to, const json_t *value) {
    return value &&
           !json_dump_callback(value, append_dumped, &(dump){to, true}, JSON_COMPACT | JSON_ENCODE_ANY);
}

void add_json(exchange *x, bytes *to, json_t *value) {
    size_t before = to->length;
    if (!had_memory(x, append_json(to, value)))
        to->length = before;
    json_decref(value);
}

void put(exchange *x, json_t *object, const char *key, json_t *value) {
    had_memory(x, !json_object_set_new(object, key, value));
}

void push(exchange *x, json_t *array, json_t *value) {
    had_memory(x, !json_array_append_new(array, value));
}

void answer(exchange *x, json_t *value) {
    add_json(x, &x->out, value);
}

void send_text(exchange *x, const char *text) {
    had_memory(x, append_text(&x->out, text));
}

/* Whole or not at all, or the client could not read the event that tells it of the failure. */
void send_event(exchange *x, json_t *value) {
    const char *name = cli_text(value, "type");
    bytes *out = &x->out;
    size_t before = out->length;
    bool ok = (!*name || (append_text(out, "event: ") && append_text(out, name) && append_text(out, "\n"))) &&
              append_text(out, "data: ") && append_json(out, value) && append_text(out, "\n\n");
    if (!had_memory(x, ok))
        out->length = before;
    json_decref(value);
}

json_t *json_from_bytes(const char *data, size_t length) {
    bytes valid = {0};
    bool ok = append(&valid, "", 0);
    for (size_t at = 0; ok && at < length;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)data + at, (utf8proc_ssize_t)(length - at), &character);
        ok = size > 0 ? append(&valid, data + at, (size_t)size) : append(&valid, "\xef\xbf\xbd", 3);
        at += size > 0 ? (size_t)size : 1;
    }
    json_t *text = ok ? json_stringn(valid.data, valid.length) : NULL;
    free(valid.data);
    return text;
}

json_t *json_from_text(const char *text) {
    return json_from_bytes(text, strlen(text));
}
