/* Stripping, splitting, replacing, joining, padding and escaping strings. */
#include "text/jinja/text.h"

/* Takes one character off a side of `text` if it is among `characters`, or white space where those are not
 * given, or if it is not and `wanted` is false. */
static bool shed(run *r, value *text, value characters, text_side side, bool wanted) {
    if (!text->length)
        return false;
    size_t cut = side == SIDE_LEFT ? 0 : text->length;
    int32_t character = side == SIDE_LEFT ? text_next(r, *text, &cut) : text_previous(r, *text, &cut);
    value head = text_part(*text, 0, cut), tail = text_from(*text, cut);
    bool among = is_given(characters) ? value_contains(r, characters, side == SIDE_LEFT ? head : tail)
                                      : letter_is_space(character);
    if (among == wanted)
        *text = side == SIDE_LEFT ? tail : head;
    return among == wanted;
}

value text_strip(run *r, value text, value characters, text_side sides) {
    if (is_given(characters))
        expect_text(r, characters);
    for (text_side side = SIDE_LEFT; side <= SIDE_RIGHT; side++)
        while ((sides & side) && shed(r, &text, characters, side, true))
            continue;
    return text;
}

/* Moves what comes before the first `separator` on that side from `rest` to `pieces`. */
static bool split_once(run *r, value *rest, value separator, text_side from, value *pieces) {
    size_t found =
        from == SIDE_LEFT ? text_find(r, *rest, separator, 0) : text_find_last(r, *rest, separator);
    if (found == NOT_FOUND)
        return false;
    value head = text_part(*rest, 0, found), tail = text_from(*rest, found + separator.length);
    list_add(r, pieces, from == SIDE_LEFT ? head : tail);
    *rest = from == SIDE_LEFT ? tail : head;
    return true;
}

static bool split_word(run *r, value *rest, text_side from, value *pieces) {
    value whole = *rest;
    if (!whole.length)
        return false;
    while (shed(r, rest, ABSENT, from, false))
        continue;
    list_add(r, pieces,
             from == SIDE_LEFT ? text_part(whole, 0, whole.length - rest->length)
                               : text_from(whole, rest->length));
    *rest = text_strip(r, *rest, ABSENT, from);
    return true;
}

value text_split(run *r, value text, value separator, int64_t limit, text_side from) {
    bool at_spaces = !is_given(separator);
    if (at_spaces)
        text = text_strip(r, text, ABSENT, from);
    else if (!expect_text(r, separator).length)
        run_fail(r, "cannot split at an empty separator");
    value pieces = EMPTY_LIST;
    while (pieces.length != limit &&
           (at_spaces ? split_word(r, &text, from, &pieces) : split_once(r, &text, separator, from, &pieces)))
        continue;
    if (text.length || !at_spaces)
        list_add(r, &pieces, text);
    return from == SIDE_LEFT ? pieces : list_reversed(pieces);
}

static bool ends_line(int32_t character) {
    return (character >= '\n' && character <= '\r') || (character >= 0x1c && character <= 0x1e) ||
           character == 0x85 || character == 0x2028 || character == 0x2029;
}

value text_lines(run *r, value text, bool keep_ends) {
    value lines = EMPTY_LIST;
    size_t begin = 0;
    for (size_t offset = 0; offset < text.length;) {
        size_t end = offset;
        int32_t character = text_next(r, text, &offset);
        if (!ends_line(character))
            continue;
        if (character == '\r' && offset < text.length && text.bytes[offset] == '\n')
            offset++;
        list_add(r, &lines, text_part(text, begin, keep_ends ? offset : end));
        begin = offset;
    }
    if (begin < text.length)
        list_add(r, &lines, text_from(text, begin));
    return lines;
}

value text_replace(run *r, value text, value old, value replacement, int64_t count) {
    value out = EMPTY_TEXT;
    size_t copied = 0, from = 0;
    for (int64_t done = 0; done != count; done++) {
        size_t found = text_find(r, text, old, from);
        if (found == NOT_FOUND)
            break;
        text_add(r, &out, text_part(text, copied, found));
        text_add(r, &out, replacement);
        copied = from = found + old.length;
        if (from == text.length && !old.length)
            break;
        if (!old.length) /* the empty string is found between all characters */
            text_next(r, text, &from);
    }
    text_add(r, &out, text_from(text, copied));
    return out;
}

value text_join(run *r, value separator, value pieces) {
    value out = EMPTY_TEXT, piece;
    iterator it = iterator_of(r, pieces);
    for (bool first = true; iterator_next(r, &it, &piece); first = false) {
        if (!first)
            text_add(r, &out, separator);
        text_add(r, &out, expect_text(r, text_escape_for(r, separator, piece)));
    }
    return text_like(separator, out);
}

value text_indentation(run *r, value width) {
    return width.kind == VALUE_TEXT ? width : value_operate(r, OPERATOR_MULTIPLY, TEXT(" "), width);
}

value text_pad(run *r, value text, value fill, int64_t before, int64_t after) {
    value out = value_operate(r, OPERATOR_MULTIPLY, fill, integer_value(before));
    text_add(r, &out, text);
    text_add(r, &out, value_operate(r, OPERATOR_MULTIPLY, fill, integer_value(after)));
    return text_like(text, out);
}

value text_escape(run *r, value v) {
    static const char *const entities[] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;"};
    value text = value_text(r, v), out = EMPTY_TEXT;
    if (text.is_markup)
        return text;
    run_spend_bytes(r, text.length);
    size_t copied = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = text.bytes[i];
        if (byte >= COUNT_OF(entities) || !entities[byte])
            continue;
        text_add(r, &out, text_part(text, copied, i));
        text_printf(r, &out, text_is_marked(text, i), "%s", entities[byte]);
        copied = i + 1;
    }
    text_add(r, &out, text_from(text, copied));
    out.is_markup = true;
    return out;
}

value text_escape_for(run *r, value whole, value v) {
    return whole.is_markup ? text_escape(r, v) : v;
}
