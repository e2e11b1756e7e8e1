/* Refusals, and the writing of answers. */
#include "exchange.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utf8proc.h>

void refuse_with(exchange *x, unsigned status, const char *code, const char *format, ...) {
    if (x->status)
        return;
    x->status = status;
    x->code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(x->refusal.message, sizeof x->refusal.message, format, arguments);
    va_end(arguments);
}

bool had_memory(exchange *x, bool ok) {
    if (!ok)
        refuse_with(x, 503, NULL, "the server is out of memory");
    return ok;
}

bool hold_bytes(exchange *x, size_t count) {
    x->held_bytes += count;
    if (atomic_fetch_add(&x->server->held_bytes, count) + count > (size_t)MOST_HELD_MIB << 20)
        refuse_with(x, 429, "server_busy", "the requests under way take up %d MiB; try again shortly",
                    MOST_HELD_MIB);
    return !x->status;
}

static const char *refusal_type(unsigned status) {
    switch (status) {
    case 401:
        return "authentication_error";
    case 403:
        return "permission_error";
    case 404:
        return "not_found_error";
    case 413:
        return "request_too_large";
    case 429:
        return "rate_limit_error";
    default:
        return status < 500 ? "invalid_request_error" : "api_error";
    }
}

json_t *describe_refusal(const exchange *x) {
    return json_pack("{ss s{ss ss? so sn}}", "type", "error", "error", "type", refusal_type(x->status),
                     "code", x->code, "message",
                     json_from_bytes(x->refusal.message, strlen(x->refusal.message)), "param");
}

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

static int append_dumped(const char *data, size_t length, void *to) {
    return append(to, data, length) ? 0 : -1;
}

void add_json(exchange *x, bytes *to, json_t *value) {
    had_memory(x, value && !json_dump_callback(value, append_dumped, to, JSON_COMPACT | JSON_ENCODE_ANY));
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
    add_bytes(x, &x->out, text, strlen(text));
}

void send_event(exchange *x, json_t *value) {
    const char *name = cli_text(value, "type");
    if (*name) {
        send_text(x, "event: ");
        send_text(x, name);
        send_text(x, "\n");
    }
    send_text(x, "data: ");
    answer(x, value);
    send_text(x, "\n\n");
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
