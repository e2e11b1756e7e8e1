/* Refusals: the first one sticks, and has one shape for every dialect. */
#include "exchange.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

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
    x->lacked_memory |= !ok;
    if (!ok)
        refuse_with(x, 503, NULL, "the server is out of memory");
    return ok;
}

bool is_lack_of_memory(const sluice_error *err) {
    static const char ending[] = "out of memory";
    size_t length = strlen(err->message);
    return !strcmp(err->message + length - MIN(length, strlen(ending)), ending);
}

void refuse_for(exchange *x, const char *context, const sluice_error *err) {
    if (had_memory(x, !is_lack_of_memory(err)))
        REFUSE(x, "%s%s", context, err->message);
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

json_t *refusal_message(const exchange *x) {
    return json_from_text(x->refusal.message);
}

json_t *describe_refusal(const exchange *x) {
    return json_pack("{ss s{ss ss? so sn}}", "type", "error", "error", "type", refusal_type(x->status),
                     "code", x->code, "message", refusal_message(x), "param");
}
