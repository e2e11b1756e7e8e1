/* Building strings, walking over their characters and searching them. */
#include "text/jinja/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

value text_view(const char *bytes, size_t length, uint8_t mark) {
    unsigned char seen = 0;
    for (size_t i = 0; i < length; i++)
        seen |= bytes[i];
    return (value){
        .kind = VALUE_TEXT, .mark = mark, .is_ascii = seen < 0x80, .bytes = bytes, .length = length};
}

bool text_is(value text, const char *word) {
    size_t same = 0;
    while (same < text.length && word[same] && word[same] == text.bytes[same])
        same++;
    return same == text.length && !word[same];
}

bool text_is_marked(value text, size_t offset) {
    return text.store ? text_marks(text)[offset] : text.mark;
}

void text_add(run *r, value *out, value piece) {
    *out = value_concatenate(r, *out, piece);
}

void text_add_bytes(run *r, value *out, const char *bytes, size_t length, bool from_request) {
    *out = value_extend(r, *out, text_view(bytes, length, from_request));
}

void text_add_character(run *r, value *out, int32_t character, bool from_request) {
    if (!utf8proc_codepoint_valid(character))
        run_fail(r, "U+%04X is not a character", (unsigned)character);
    utf8proc_uint8_t bytes[4];
    size_t length = utf8proc_encode_char(character, bytes);
    text_add_bytes(r, out, (const char *)bytes, length, from_request);
}

void text_printf(run *r, value *out, bool from_request, const char *format, ...) {
    va_list measured, printed;
    va_start(measured, format);
    va_copy(printed, measured);
    size_t length = (size_t)vsnprintf(NULL, 0, format, measured), mark = r->scratch_used;
    va_end(measured);
    char *bytes = run_scratch(r, length + 1);
    vsnprintf(bytes, length + 1, format, printed);
    va_end(printed);
    run_spend(r, 8 + length);
    text_add_bytes(r, out, bytes, length, from_request);
    r->scratch_used = mark;
}

char *text_terminated(run *r, value text) {
    return memcpy(run_alloc(r, text.length + 1, 1), text.bytes, text.length);
}

static bool is_continuation(char byte) {
    return (byte & 0xc0) == 0x80;
}

int32_t text_next(run *r, value text, size_t *offset) {
    run_spend(r, 1);
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text.bytes + *offset;
    int32_t character = *bytes;
    utf8proc_ssize_t length =
        character < 0x80 ? 1 : utf8proc_iterate(bytes, text.length - *offset, &character);
    if (length < 0)
        run_fail(r, "the text is not UTF-8; save it in that encoding");
    *offset += length;
    return character;
}

int32_t text_previous(run *r, value text, size_t *offset) {
    do
        --*offset;
    while (is_continuation(text.bytes[*offset]));
    size_t begin = *offset;
    return text_next(r, text, &begin);
}

size_t text_characters(run *r, value text) {
    if (text.is_ascii)
        return text.length;
    run_spend_bytes(r, text.length);
    uint32_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += !is_continuation(text.bytes[i]);
    return count;
}

size_t text_offset(run *r, value text, int64_t index) {
    if (index > (int64_t)text.length || index < -(int64_t)text.length)
        return NOT_FOUND;
    size_t offset = index < 0 ? text.length : 0;
    if (text.is_ascii)
        return offset + index;
    for (; index > 0 && offset < text.length; index--)
        text_next(r, text, &offset);
    for (; index < 0 && offset > 0; index++)
        text_previous(r, text, &offset);
    return index ? NOT_FOUND : offset;
}

size_t text_find(run *r, value text, value needle, size_t from) {
    const char *found = memmem(text.bytes + from, text.length - from, needle.bytes, needle.length);
    size_t offset = found ? (size_t)(found - text.bytes) : text.length;
    run_spend_bytes(r, offset - from + needle.length);
    return found ? offset : NOT_FOUND;
}

size_t text_find_last(run *r, value text, value needle) {
    for (; text.length >= needle.length; text.length--)
        if (text_ends_with(r, text, needle))
            return text.length - needle.length;
    return NOT_FOUND;
}

bool text_starts_with(run *r, value text, value prefix) {
    return prefix.length <= text.length && values_equal(r, text_part(text, 0, prefix.length), prefix);
}

bool text_ends_with(run *r, value text, value suffix) {
    return suffix.length <= text.length &&
           values_equal(r, text_from(text, text.length - suffix.length), suffix);
}
