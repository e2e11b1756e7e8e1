/* Calls whose arguments stand in tags, as Qwen3-Coder's and GLM's do. Strings are written raw there, so only
 * the tool's schema tells "1" from 1. */
#include "text/reply/parser.h"

#include "text/grammar/schema_facts.h"

#include <string.h>

enum { MAX_GAP = 32 /* white space between two tags */, MAX_SCALAR = 64 };

static void put(sluice_parser *p, const char *text) {
    pieces_append(&p->out, &p->call.arguments, text, strlen(text));
}

static void put_escaped(sluice_parser *p, const buffer *text) {
    json_append_escaped(&p->out, &p->call.arguments, text->data, text->size);
}

static bool abandon(sluice_parser *p) {
    put(p, "}");
    return call_abandon(p);
}

static void begin_member(sluice_parser *p) {
    put(p, p->call.count++ ? ", \"" : "\"");
    put_escaped(p, &p->call.key);
    put(p, "\": ");
}

/* Passes on the value so far as part of a string. */
static void stream_value(sluice_parser *p) {
    call_in_progress *c = &p->call;
    if (!c->streams_value) {
        begin_member(p);
        put(p, "\"");
    }
    c->streams_value = true;
    put_escaped(p, &c->value);
    c->value.size = 0;
}

static bool is_surely_string(const call_in_progress *c) {
    return c->streams_value || c->types == TYPE_STRING ||
           (c->types & TYPE_STRING && !(c->types & (TYPE_ARRAY | TYPE_OBJECT)) && c->value.size > MAX_SCALAR);
}

/* Whether the whole value is JSON that the schema wants as such. If so, `mended` gets it. */
static bool read_as_json(sluice_parser *p, buffer *mended) {
    call_in_progress *c = &p->call;
    json_stream_begin(&c->json, &p->out, mended);
    json_progress progress = JSON_MORE;
    size_t at = 0;
    for (; progress == JSON_MORE && at <= c->value.size; at += progress != JSON_ENDED_BEFORE)
        progress = json_stream_add(&c->json, at < c->value.size ? c->value.data[at] : ' ');
    while (at < c->value.size && is_space(c->value.data[at]))
        at++;
    if (progress == JSON_MORE || progress == JSON_BROKEN || at < c->value.size)
        return false;
    json_t *json = call_read_json(p, mended->data, mended->size);
    bool is_wanted = json && (!(c->types & TYPE_STRING) || type_of_value(json) & c->types & ~TYPE_STRING);
    json_decref(json);
    return is_wanted;
}

static void end_value(sluice_parser *p) {
    buffer mended = {0};
    if (!is_surely_string(&p->call) && read_as_json(p, &mended)) {
        begin_member(p);
        pieces_append(&p->out, &p->call.arguments, mended.data, mended.size);
    } else {
        stream_value(p);
        put(p, "\"");
    }
    buffer_free(&mended);
}

static match match_call_end(const sluice_parser *p, size_t ahead) {
    const char *end = p->syntax->tags->end;
    match inner = *end ? match_ahead(p, ahead, end) : MATCH_NO;
    return inner ? inner : match_ahead(p, ahead, p->syntax->close);
}

/* A value may quote its own closing tag, so that counts only before another argument or the call's end. */
static match take_value_end(sluice_parser *p) {
    const argument_tags *tags = p->syntax->tags;
    size_t ahead = *tags->padding && next_byte(p) == *tags->padding;
    match found = match_ahead(p, ahead, tags->value_close);
    if (found != MATCH_YES)
        return found;
    size_t length = ahead += strlen(tags->value_close);
    while (ahead < length + MAX_GAP && is_space(p->input.data[p->at + ahead]))
        ahead++;
    found = match_ahead(p, ahead, tags->key_open);
    if (found != MATCH_YES)
        found = MAX(found, match_call_end(p, ahead));
    if (found == MATCH_YES)
        p->at += length;
    return found;
}

static parser_state read_argument;

static bool read_value(sluice_parser *p) {
    call_in_progress *c = &p->call;
    match found = MATCH_NO;
    while (p->at < p->input.size && !(found = take_value_end(p)))
        pieces_append(&p->out, &c->value, p->input.data + p->at++, 1);
    if (found == MATCH_YES) {
        end_value(p);
        return become(p, read_argument);
    }
    if (is_surely_string(c))
        stream_value(p);
    call_stream(p);
    if (p->has_ended && c->streams_value)
        put(p, "\"");
    return p->has_ended && abandon(p);
}

static bool read_padding(sluice_parser *p) {
    call_in_progress *c = &p->call;
    if (match_take(p, p->syntax->tags->padding) == MATCH_NOT_YET)
        return false;
    json_t *parameters = json_object_get(p->form->tools, c->name.data), *required;
    c->types =
        schema_types(parameters, json_object_get(schema_properties(parameters, &required), c->key.data));
    c->value.size = 0;
    c->streams_value = false;
    return become(p, read_value);
}

/* Moves past a tag, and any white space before it. */
static bool expect(sluice_parser *p, const char *tag, parser_state *then) {
    if (*tag && !skip_spaces(p) && !p->has_ended)
        return false;
    match found = match_take(p, tag);
    return found != MATCH_NOT_YET && (found ? become(p, then) : abandon(p));
}

static bool read_value_opening(sluice_parser *p) {
    return expect(p, p->syntax->tags->value_open, read_padding);
}

/* Reads a name or a key into call.key, and the tag after it. */
static match take_word(sluice_parser *p, const char *close) {
    const char *start = p->input.data + p->at;
    size_t length = 0, left = p->input.size - p->at;
    while (length < left && length <= MAX_NAME_BYTES && !strchr("<>\n", start[length]))
        length++;
    if (length > MAX_NAME_BYTES)
        return MATCH_NO;
    match found = length == left && !p->has_ended ? MATCH_NOT_YET : match_ahead(p, length, close);
    if (found == MATCH_YES) {
        p->at += length + strlen(close);
        while (length && is_space(start[length - 1]))
            length--;
        p->call.key.size = 0;
        pieces_append(&p->out, &p->call.key, start, length);
    }
    return found;
}

static bool read_key(sluice_parser *p) {
    match found = take_word(p, p->syntax->tags->key_close);
    return found != MATCH_NOT_YET && (found ? become(p, read_value_opening) : abandon(p));
}

static bool read_argument(sluice_parser *p) {
    if (!skip_spaces(p) && !p->has_ended)
        return false;
    match ends = match_call_end(p, 0);
    if (ends != MATCH_YES)
        return !ends && expect(p, p->syntax->tags->key_open, read_key);
    match_take(p, p->syntax->tags->end);
    put(p, "}");
    return call_complete(p);
}

static bool read_name(sluice_parser *p) {
    if (!skip_spaces(p) && !p->has_ended)
        return false;
    match found = take_word(p, p->syntax->tags->name_close);
    if (found == MATCH_NOT_YET)
        return false;
    put(p, "{");
    return found && call_set_name(p, p->call.key.data, p->call.key.size) ? become(p, read_argument)
                                                                         : abandon(p);
}

bool read_tagged_call(sluice_parser *p) {
    return expect(p, p->syntax->tags->name_open, read_name);
}
