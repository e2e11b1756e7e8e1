#include "text/reply/json_stream.h"

#include "text/grammar/scanner.h"
#include "text/json_input.h"

#include <ctype.h>
#include <string.h>

enum { BEFORE_VALUE, BEFORE_KEY, BEFORE_COLON, AFTER_VALUE, IN_STRING, IN_WORD };

void json_append_escaped(pieces *sink, buffer *out, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        char escape[JSON_ESCAPE_SIZE];
        size_t size = json_escape_byte(text[i], escape);
        pieces_append(sink, out, size ? escape : text + i, size ? size : 1);
    }
}

void json_stream_begin(json_stream *s, pieces *sink, buffer *out) {
    s->sink = sink;
    s->out = out;
    s->state = BEFORE_VALUE;
    s->waiting.size = s->depth = s->escape_length = 0;
}

static json_progress hold(json_stream *s, char byte, int state) {
    pieces_append(s->sink, &s->waiting, &byte, 1);
    s->state = state;
    return JSON_MORE;
}

static json_progress let_go(json_stream *s, int state) {
    pieces_append(s->sink, s->out, s->waiting.data, s->waiting.size);
    s->waiting.size = 0;
    s->state = state;
    return state == AFTER_VALUE && !s->depth ? JSON_ENDED : JSON_MORE;
}

static json_progress pass(json_stream *s, char byte, int state) {
    hold(s, byte, state);
    return let_go(s, state);
}

static buffer *string_target(json_stream *s) {
    return s->in_key ? &s->waiting : s->out;
}

static json_progress add_to_string(json_stream *s, char byte);

static bool is_surrogate(const char *escape, uint32_t half) {
    uint32_t code;
    return scan_hexadecimal(&(scanner){escape + 2, escape + 6}, 4, &code) && (code & 0xfc00) == half;
}

/* Puts `text` in place of the first `used` bytes of the escape, and reads the others again. */
static json_progress end_escape(json_stream *s, const char *text, size_t length, size_t used) {
    pieces_append(s->sink, string_target(s), text, length);
    char rest[sizeof s->escape];
    size_t count = s->escape_length - used;
    memcpy(rest, s->escape + used, count);
    s->escape_length = 0;
    json_progress progress = JSON_MORE;
    for (size_t i = 0; i < count; i++)
        progress = add_to_string(s, rest[i]);
    return progress;
}

static json_progress add_to_escape(json_stream *s, char byte) {
    size_t at = s->escape_length++;
    s->escape[at] = byte;
    if (at == 1 && byte && strchr("\"\\/bfnrt", byte))
        return end_escape(s, s->escape, 2, 2);
    if (at == 1 && byte == '\'')
        return end_escape(s, "'", 1, 2);
    bool fits = at % 6 == 0 ? byte == '\\' : at % 6 == 1 ? byte == 'u' : isxdigit((uint8_t)byte);
    if (!fits && at < 6)
        return end_escape(s, "\\\\", 2, 1);
    if (!fits || (at == 5 && is_surrogate(s->escape, 0xdc00)) ||
        (at == 11 && !is_surrogate(s->escape + 6, 0xdc00)))
        return end_escape(s, "\\ufffd", 6, 6);
    if (at == 11 || (at == 5 && !is_surrogate(s->escape, 0xd800)))
        return end_escape(s, s->escape, at + 1, at + 1);
    return JSON_MORE;
}

static json_progress add_to_string(json_stream *s, char byte) {
    if (s->escape_length || byte == '\\')
        return add_to_escape(s, byte);
    if (byte == '"')
        return s->in_key ? hold(s, byte, BEFORE_COLON) : pass(s, byte, AFTER_VALUE);
    json_append_escaped(s->sink, string_target(s), &byte, 1);
    return JSON_MORE;
}

static bool is_number(scanner s) {
    uint32_t ignored;
    scan_text(&s, "-");
    if (!(scan_text(&s, "0") || scan_number(&s, &ignored)) ||
        (scan_text(&s, ".") && !scan_number(&s, &ignored)))
        return false;
    if (scan_text(&s, "e") || scan_text(&s, "E")) {
        if (!scan_text(&s, "+"))
            scan_text(&s, "-");
        return scan_number(&s, &ignored) && s.at == s.end;
    }
    return s.at == s.end;
}

static bool mend_word(json_stream *s) {
    static const char *const words[][2] = {{"true", "True"}, {"false", "False"}, {"null", "None"}};
    char *word = s->waiting.data + s->word;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!strcmp(word, words[i][0]) || !strcmp(word, words[i][1]))
            return memcpy(word, words[i][0], s->waiting.size - s->word);
    return is_number((scanner){word, s->waiting.data + s->waiting.size});
}

static bool is_in_word(char byte) {
    return isalnum((uint8_t)byte) || byte == '-' || byte == '+' || byte == '.';
}

static json_progress begin_value(json_stream *s, char byte) {
    s->in_key = false;
    s->word = s->waiting.size;
    if (byte == '"')
        return pass(s, byte, IN_STRING);
    if (is_in_word(byte))
        return hold(s, byte, IN_WORD);
    if ((byte != '{' && byte != '[') || s->depth == JSON_STREAM_DEPTH)
        return JSON_BROKEN;
    s->closers[s->depth++] = byte == '{' ? '}' : ']';
    return pass(s, byte, byte == '{' ? BEFORE_KEY : BEFORE_VALUE);
}

static json_progress add_between_values(json_stream *s, char byte) {
    if (is_space(byte))
        return s->depth ? hold(s, byte, s->state) : JSON_MORE;
    char closer = s->depth ? s->closers[s->depth - 1] : 0;
    int before_member = closer == '}' ? BEFORE_KEY : BEFORE_VALUE;
    if (closer && byte == closer && (s->state == AFTER_VALUE || s->state == before_member)) {
        if (s->state != AFTER_VALUE)
            s->waiting.size = 0;
        s->depth--;
        return pass(s, byte, AFTER_VALUE);
    }
    if (s->state == BEFORE_VALUE)
        return begin_value(s, byte);
    s->in_key = true;
    if (s->state == BEFORE_KEY && byte == '"')
        return hold(s, byte, IN_STRING);
    if (s->state == BEFORE_COLON && byte == ':')
        return hold(s, byte, BEFORE_VALUE);
    return s->state == AFTER_VALUE && byte == ',' ? hold(s, byte, before_member) : JSON_BROKEN;
}

json_progress json_stream_add(json_stream *s, char byte) {
    if (s->sink->failed)
        return JSON_BROKEN;
    if (s->state == IN_STRING)
        return add_to_string(s, byte);
    if (s->state == IN_WORD) {
        if (is_in_word(byte))
            return hold(s, byte, IN_WORD);
        if (!mend_word(s))
            return JSON_BROKEN;
        if (let_go(s, AFTER_VALUE) == JSON_ENDED)
            return JSON_ENDED_BEFORE;
    }
    return add_between_values(s, byte);
}

void json_stream_close(json_stream *s) {
    if (s->state == IN_STRING && !s->in_key)
        pieces_append(s->sink, s->out, "\"", 1);
    while (s->depth)
        pieces_append(s->sink, s->out, &s->closers[--s->depth], 1);
}
