/* Strings. Each byte remembers whether it came from the request, and whatever is made from it inherits that.
 * Offsets count bytes; indexes count characters, as in Python. */
#ifndef SLUICE_TEXT_JINJA_TEXT_H
#define SLUICE_TEXT_JINJA_TEXT_H

#include "text/jinja/value.h"

/* For string literals in ASCII. */
#define TEXT(literal) \
    ((value){.kind = VALUE_TEXT, .is_ascii = true, .bytes = "" literal, .length = sizeof(literal) - 1})
#define EMPTY_TEXT TEXT("")
#define NOT_FOUND SIZE_MAX

static inline value text_part(value text, size_t begin, size_t end) {
    text.bytes += begin;
    text.length = end > begin ? end - begin : 0;
    return text;
}

static inline value text_from(value text, size_t begin) {
    return text_part(text, begin, text.length);
}

static inline value text_plain(value text) {
    text.is_markup = false;
    return text;
}

/* `text`, as markup if `model` is. */
static inline value text_like(value model, value text) {
    text.is_markup = model.is_markup;
    return text;
}

/* text.c: building, reading and searching. */

/* Refers to the bytes without copying them. */
value text_view(const char *bytes, size_t length, uint8_t mark);
bool text_is(value text, const char *word);
bool text_is_marked(value text, size_t offset);
void text_add(run *r, value *out, value piece);
void text_add_bytes(run *r, value *out, const char *bytes, size_t length, bool from_request);
void text_add_character(run *r, value *out, int32_t character, bool from_request);
void text_printf(run *r, value *out, bool from_request, const char *format, ...) PRINTF_LIKE(4, 5);
/* A copy with a NUL after it. */
char *text_terminated(run *r, value text);
/* The character after or before *offset, which moves past it. */
int32_t text_next(run *r, value text, size_t *offset);
int32_t text_previous(run *r, value text, size_t *offset);
size_t text_characters(run *r, value text);
/* Where the character at `index` starts, counting from the end if negative; NOT_FOUND beyond the ends. */
size_t text_offset(run *r, value text, int64_t index);
size_t text_find(run *r, value text, value needle, size_t from);
size_t text_find_last(run *r, value text, value needle);
bool text_starts_with(run *r, value text, value prefix);
bool text_ends_with(run *r, value text, value suffix);

/* text_edit.c: what Python's str methods do. */

typedef enum { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 } text_side;

/* Strips white space unless `characters` is given. */
value text_strip(run *r, value text, value characters, text_side sides);
/* Splits at white space unless `separator` is given. A negative `limit` or `count` is no limit. */
value text_split(run *r, value text, value separator, int64_t limit, text_side from);
value text_lines(run *r, value text, bool keep_ends);
value text_replace(run *r, value text, value old, value replacement, int64_t count);
value text_join(run *r, value separator, value pieces);
/* That many spaces, or the text itself. */
value text_indentation(run *r, value width);
value text_pad(run *r, value text, value fill, int64_t before, int64_t after);
/* Markup that stands for the value in HTML. */
value text_escape(run *r, value v);
/* `v`, escaped if it is to become part of markup. */
value text_escape_for(run *r, value whole, value v);

/* letters.c: classes of characters, and case. */

bool letter_is_space(int32_t character);
bool letter_is_alphabetic(int32_t character);
bool letter_is_digit(int32_t character);
bool letter_is_alphanumeric(int32_t character);
bool letter_is_in_word(int32_t character);
bool letter_is_printable(int32_t character);

typedef enum { CASE_LOWER, CASE_UPPER, CASE_CAPITALIZED, CASE_TITLE } letter_case;

value text_recase(run *r, value text, letter_case wanted);
/* For CASE_LOWER and CASE_UPPER. */
bool text_has_case(run *r, value text, letter_case wanted);

/* number.c: Python's int(), float() and repr() of numbers. Text that is no number gives ABSENT. */

value text_to_integer(run *r, value text, int base);
value text_to_real(run *r, value text);
value real_truncated(run *r, double real);
void text_add_real(run *r, value *out, double real);

/* print.c: Python's str() and repr(). */

value value_text(run *r, value v);
value value_repr(run *r, value v);
/* \xNN, \uNNNN or \UNNNNNNNN. */
void text_add_escape(run *r, value *out, int32_t character, bool from_request);

#endif
