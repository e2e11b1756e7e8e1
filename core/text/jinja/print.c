/* Python's str() and repr(). */
#include "text/jinja/evaluate.h"
#include "text/jinja/text.h"

#include <inttypes.h>

static void add_repr(run *r, value *out, value v);

void text_add_escape(run *r, value *out, int32_t character, bool from_request) {
    if (character <= 0xff)
        text_printf(r, out, from_request, "\\x%02x", (unsigned)character);
    else if (character <= 0xffff)
        text_printf(r, out, from_request, "\\u%04x", (unsigned)character);
    else
        text_printf(r, out, from_request, "\\U%08x", (unsigned)character);
}

static void add_quoted(run *r, value *out, value text) {
    bool doubled = value_contains(r, text, TEXT("'")) && !value_contains(r, text, TEXT("\""));
    char quote = doubled ? '"' : '\'';
    text_add_character(r, out, quote, false);
    size_t copied = 0;
    for (size_t offset = 0; offset < text.length;) {
        size_t begin = offset;
        int32_t character = text_next(r, text, &offset);
        bool is_syntax = character == quote || character == '\\';
        if (!is_syntax && letter_is_printable(character))
            continue;
        text_add(r, out, text_part(text, copied, begin));
        copied = offset;
        int letter = character == '\n' ? 'n' : character == '\r' ? 'r' : character == '\t' ? 't' : 0;
        if (is_syntax || letter)
            text_printf(r, out, text_is_marked(text, begin), "\\%c", is_syntax ? character : letter);
        else
            text_add_escape(r, out, character, text_is_marked(text, begin));
    }
    text_add(r, out, text_from(text, copied));
    text_add_character(r, out, quote, false);
}

static void add_items(run *r, value *out, value collection, value opening, value closing) {
    text_add(r, out, opening);
    for (size_t i = 0; i < item_count(collection); i++) {
        if (i)
            text_add(r, out, TEXT(", "));
        add_repr(r, out, item_at(collection, i));
        if (collection.kind == VALUE_DICT) {
            text_add(r, out, TEXT(": "));
            add_repr(r, out, item_at(with_kind(VALUE_VALUES, collection), i));
        }
    }
    text_add(r, out, closing);
}

static void add_range(run *r, value *out, const range *bounds) {
    text_printf(r, out, false, "range(%" PRId64 ", %" PRId64, bounds->start, bounds->stop);
    if (bounds->step != 1)
        text_printf(r, out, false, ", %" PRId64, bounds->step);
    text_add(r, out, TEXT(")"));
}

static void add_repr(run *r, value *out, value v) {
    run_enter(r);
    switch (v.kind) {
    case VALUE_UNDEFINED:
        text_add(r, out, TEXT("Undefined"));
        break;
    case VALUE_NONE:
        text_add(r, out, TEXT("None"));
        break;
    case VALUE_BOOLEAN:
        text_add(r, out, v.integer ? TEXT("True") : TEXT("False"));
        break;
    case VALUE_INTEGER:
        text_printf(r, out, false, "%" PRId64, v.integer);
        break;
    case VALUE_REAL:
        text_add_real(r, out, v.real);
        break;
    case VALUE_TEXT:
        text_add(r, out, v.is_markup ? TEXT("Markup(") : EMPTY_TEXT);
        add_quoted(r, out, v);
        text_add(r, out, v.is_markup ? TEXT(")") : EMPTY_TEXT);
        break;
    case VALUE_LIST:
        add_items(r, out, v, TEXT("["), TEXT("]"));
        break;
    case VALUE_TUPLE:
        add_items(r, out, v, TEXT("("), v.length == 1 ? TEXT(",)") : TEXT(")"));
        break;
    case VALUE_RANGE:
        add_range(r, out, v.range);
        break;
    case VALUE_DICT:
        add_items(r, out, v, TEXT("{"), TEXT("}"));
        break;
    case VALUE_KEYS:
    case VALUE_VALUES:
    case VALUE_ITEMS:
        text_printf(r, out, false, "%s", value_type_name(v));
        add_items(r, out, v, TEXT("(["), TEXT("])"));
        break;
    case VALUE_NAMESPACE:
        add_items(r, out, with_kind(VALUE_DICT, v), TEXT("<Namespace {"), TEXT("}>"));
        break;
    case VALUE_LOOP:
        text_printf(r, out, false, "<LoopContext %" PRId64 "/%zu>",
                    loop_attribute(r, v.loop, TEXT("index")).integer, loop_length(r, v.loop));
        break;
    case VALUE_MACRO:
        text_printf(r, out, false, "<Macro '%.*s'>", SPELLED(v.macro->constant));
        break;
    default: /* Python would add an address */
        text_printf(r, out, false, "<%s>", value_type_name(v));
    }
    run_leave(r);
}

value value_repr(run *r, value v) {
    value out = EMPTY_TEXT;
    add_repr(r, &out, v);
    return out;
}

value value_text(run *r, value v) {
    return v.kind == VALUE_TEXT ? v : v.kind == VALUE_UNDEFINED ? EMPTY_TEXT : value_repr(r, v);
}
