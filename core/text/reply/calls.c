/* The life of a call, and calls that are written as JSON.
 *
 * A short call is held back until it is whole, so that it can still come out as text. A long one is announced
 * and streams; if it then breaks, its JSON is closed where it stands. */
#include "text/reply/parser.h"

#include "text/json_input.h"

#include <string.h>

enum { HELD_BYTES = 512 };

void call_begin(sluice_parser *p, size_t start) {
    call_in_progress *c = &p->call;
    c->start = start;
    c->name.size = c->arguments.size = c->count = 0;
    c->has_name = c->has_arguments = c->is_announced = false;
    p->prose = SLUICE_PIECE_TEXT;
}

bool call_set_name(sluice_parser *p, const char *name, size_t length) {
    if (!length || length > MAX_NAME_BYTES)
        return false;
    p->call.name.size = 0;
    pieces_append(&p->out, &p->call.name, name, length);
    /* A wrong name is for the client to answer, unless nothing else marks the text as a call. */
    bool is_plausible = p->form->syntax != SYNTAX_LLAMA;
    for (size_t i = 0; i < length; i++)
        is_plausible &= (uint8_t)name[i] > ' ' && !strchr("<>{}\"", name[i]);
    return p->call.has_name = !p->out.failed && !memchr(name, 0, length) &&
                              (is_plausible || json_object_get(p->form->tools, p->call.name.data));
}

static void pass_on(sluice_parser *p) {
    call_in_progress *c = &p->call;
    if (!c->is_announced) {
        pieces_trim(&p->out);
        pieces_add(&p->out, SLUICE_PIECE_CALL, c->name.data, c->name.size);
    }
    c->is_announced = true;
    pieces_add(&p->out, SLUICE_PIECE_ARGUMENTS, c->arguments.data, c->arguments.size);
    c->arguments.size = 0;
}

static bool has_object(const call_in_progress *c) {
    return c->is_announced || (c->arguments.size && c->arguments.data[0] == '{');
}

void call_stream(sluice_parser *p) {
    if (p->call.has_name && has_object(&p->call) && p->at - p->call.start > HELD_BYTES)
        pass_on(p);
}

bool call_complete(sluice_parser *p) {
    pass_on(p);
    return become(p, read_after_call);
}

bool call_abandon(sluice_parser *p) {
    call_stream(p);
    if (p->call.is_announced)
        p->cut_call = true;
    else
        add_prose(p, p->call.start, p->at);
    return become(p, p->call.is_announced && p->form->one_call ? read_after_call : read_prose);
}

/* Feeds the input to the JSON stream. At the input's end, an unfinished value is a broken one. */
static json_progress read_json(sluice_parser *p) {
    json_progress progress = JSON_MORE;
    while (progress == JSON_MORE && p->at < p->input.size) {
        progress = is_marker(next_byte(p)) ? JSON_BROKEN : json_stream_add(&p->call.json, next_byte(p));
        p->at += progress == JSON_MORE || progress == JSON_ENDED;
    }
    if (progress == JSON_BROKEN || (progress == JSON_MORE && p->has_ended)) {
        json_stream_close(&p->call.json);
        return JSON_BROKEN;
    }
    return progress;
}

static bool begin_json(sluice_parser *p, buffer *out, parser_state *state) {
    out->size = 0;
    json_stream_begin(&p->call.json, &p->out, out);
    return become(p, state);
}

static bool read_bare_object(sluice_parser *p) {
    json_progress progress = read_json(p);
    call_stream(p);
    return progress != JSON_MORE && (progress == JSON_BROKEN ? call_abandon(p) : call_complete(p));
}

bool read_bare_arguments(sluice_parser *p) {
    if (!skip_spaces(p) && !p->has_ended)
        return false;
    return next_byte(p) == '{' ? begin_json(p, &p->call.arguments, read_bare_object) : call_abandon(p);
}

/* The object around the name and the arguments is at fault. With both of them whole, that does no harm. */
static bool salvage(sluice_parser *p) {
    return p->call.has_name && p->call.has_arguments ? call_complete(p) : call_abandon(p);
}

static bool key_is(const call_in_progress *c, const char *quoted) {
    return !strcmp(c->key.data, quoted);
}

json_t *call_read_json(sluice_parser *p, const char *text, size_t length) {
    json_error_t problem;
    json_t *json = json_from_text(text, length, &problem);
    if (json_lacked_memory(json, &problem))
        p->out.failed = !FAIL_MEMORY(p->out.err);
    return json;
}

/* Some models write the arguments as a string that holds the object, or as null. */
static bool unwrap_arguments(sluice_parser *p) {
    buffer *arguments = &p->call.arguments;
    json_t *outer = call_read_json(p, arguments->data, arguments->size);
    const char *text = json_string_length(outer) ? json_string_value(outer) : "{}";
    json_t *inner =
        json_is_string(outer) || json_is_null(outer) ? call_read_json(p, text, strlen(text)) : NULL;
    bool is_object = json_is_object(inner);
    arguments->size = 0;
    if (is_object)
        pieces_append(&p->out, arguments, text, strlen(text));
    json_decref(inner);
    json_decref(outer);
    return is_object;
}

static bool take_name(sluice_parser *p) {
    json_t *name = call_read_json(p, p->call.value.data, p->call.value.size);
    bool is_name = call_set_name(p, json_string_value(name), json_string_length(name));
    json_decref(name);
    return is_name;
}

static parser_state read_member;

static bool read_value(sluice_parser *p) {
    call_in_progress *c = &p->call;
    bool is_arguments = c->json.out == &c->arguments;
    json_progress progress = read_json(p);
    call_stream(p);
    if (progress == JSON_MORE)
        return false;
    if (progress == JSON_BROKEN || p->out.failed)
        return salvage(p);
    if (is_arguments)
        c->has_arguments = has_object(c) || unwrap_arguments(p);
    bool ok = is_arguments ? c->has_arguments : !key_is(c, "\"name\"") || c->has_name || take_name(p);
    return ok ? become(p, read_member) : call_abandon(p);
}

static bool read_colon(sluice_parser *p) {
    call_in_progress *c = &p->call;
    if (!skip_spaces(p) && !p->has_ended)
        return false;
    bool is_arguments = key_is(c, "\"arguments\"") || key_is(c, "\"parameters\"");
    bool is_known = is_arguments || key_is(c, "\"name\"") || key_is(c, "\"type\"") || key_is(c, "\"id\"");
    if (!is_known || match_take(p, ":") != MATCH_YES)
        return salvage(p);
    return begin_json(p, is_arguments && !c->has_arguments ? &c->arguments : &c->value, read_value);
}

static bool read_key(sluice_parser *p) {
    json_progress progress = read_json(p);
    return progress != JSON_MORE && (progress == JSON_BROKEN ? salvage(p) : become(p, read_colon));
}

static bool read_member(sluice_parser *p) {
    call_in_progress *c = &p->call;
    if (!skip_spaces(p) && !p->has_ended)
        return false;
    if (match_take(p, ",") == MATCH_YES)
        return true;
    if (next_byte(p) == '"')
        return begin_json(p, &c->key, read_key);
    if (match_take(p, "}") == MATCH_YES && c->has_name && !c->has_arguments) {
        pieces_append(&p->out, &c->arguments, "{}", 2);
        c->has_arguments = true;
    }
    return salvage(p);
}

bool read_json_call(sluice_parser *p) {
    if (!skip_spaces(p) && !p->has_ended)
        return false;
    if (match_take(p, "[") == MATCH_YES)
        return true;
    return match_take(p, "{") == MATCH_YES ? become(p, read_member) : call_abandon(p);
}
