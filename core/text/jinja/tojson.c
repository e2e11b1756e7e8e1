/* The tojson filter, which in transformers is Python's json.dumps. */
#include "text/jinja/builtins.h"

#include <math.h>

typedef struct {
    run *r;
    value out;
    value indent; /* ABSENT for one line */
    value item_separator, key_separator;
    bool only_ascii, sort_keys;
    size_t level;
} json_writer;

static void write_value(json_writer *w, value v);

static void write_text(json_writer *w, value text) {
    text_add(w->r, &w->out, text);
}

static void write_escape(json_writer *w, int32_t character, bool from_request) {
    static const char letters[] = {
        ['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\'};
    if (character < (int32_t)sizeof letters && letters[character])
        text_add_bytes(w->r, &w->out, (char[]){'\\', letters[character]}, 2, from_request);
    else if (character <= 0xffff)
        text_printf(w->r, &w->out, from_request, "\\u%04x", (unsigned)character);
    else
        text_printf(w->r, &w->out, from_request, "\\u%04x\\u%04x", 0xd800U + ((character - 0x10000) >> 10),
                    0xdc00U + (character & 0x3ff));
}

static void write_string(json_writer *w, value text) {
    run_spend_bytes(w->r, 4 * (size_t)text.length);
    write_text(w, TEXT("\""));
    size_t copied = 0;
    for (size_t offset = 0; offset < text.length;) {
        unsigned char byte = text.bytes[offset];
        if (byte >= ' ' && byte != '"' && byte != '\\' && (byte <= '~' || !w->only_ascii)) {
            offset++;
            continue;
        }
        write_text(w, text_part(text, copied, offset));
        bool from_request = text_is_marked(text, offset);
        write_escape(w, text_next(w->r, text, &offset), from_request);
        copied = offset;
    }
    write_text(w, text_from(text, copied));
    write_text(w, TEXT("\""));
}

static value scalar_text(run *r, value v) {
    if (v.kind == VALUE_NONE)
        return TEXT("null");
    if (v.kind == VALUE_BOOLEAN)
        return v.integer ? TEXT("true") : TEXT("false");
    if (v.kind == VALUE_REAL && !isfinite(v.real))
        return isnan(v.real) ? TEXT("NaN") : v.real > 0 ? TEXT("Infinity") : TEXT("-Infinity");
    if (v.kind != VALUE_TEXT && !is_number(v))
        value_reject(r, v, "something that JSON can hold");
    return value_text(r, v);
}

static void start_line(json_writer *w) {
    if (w->indent.kind == VALUE_ABSENT)
        return;
    write_text(w, TEXT("\n"));
    for (size_t i = 0; w->indent.length && i < w->level; i++)
        write_text(w, w->indent);
}

static void write_members(json_writer *w, value members, bool have_keys) {
    size_t count = item_count(members);
    write_text(w, have_keys ? TEXT("{") : TEXT("["));
    w->level++;
    for (size_t i = 0; i < count; i++) {
        if (i)
            write_text(w, w->item_separator);
        start_line(w);
        value member = item_at(members, i);
        if (have_keys) {
            write_string(w, scalar_text(w->r, item_at(member, 0)));
            write_text(w, w->key_separator);
        }
        write_value(w, have_keys ? item_at(member, 1) : member);
    }
    w->level--;
    if (count)
        start_line(w);
    write_text(w, have_keys ? TEXT("}") : TEXT("]"));
}

static void write_value(json_writer *w, value v) {
    run_enter(w->r);
    if (v.kind == VALUE_TEXT) {
        write_string(w, v);
    } else if (is_array(v)) {
        write_members(w, v, false);
    } else if (v.kind == VALUE_DICT) {
        value pairs = with_kind(VALUE_ITEMS, v);
        write_members(w, w->sort_keys ? list_sorted(w->r, pairs, v, false) : pairs, true);
    } else {
        write_text(w, scalar_text(w->r, v));
    }
    run_leave(w->r);
}

value filter_tojson(run *r, const builtin_call *c) {
    json_writer w = {.r = r,
                     .out = EMPTY_TEXT,
                     .only_ascii = value_is_true(c->at[0]),
                     .indent = is_given(c->at[1]) ? text_indentation(r, c->at[1]) : ABSENT,
                     .item_separator = is_given(c->at[1]) ? TEXT(",") : TEXT(", "),
                     .key_separator = TEXT(": "),
                     .sort_keys = value_is_true(c->at[3])};
    if (is_given(c->at[2])) {
        value separators = list_unpacked(r, c->at[2], 2);
        w.item_separator = expect_text(r, item_at(separators, 0));
        w.key_separator = expect_text(r, item_at(separators, 1));
    }
    write_value(&w, c->self);
    return w.out;
}
