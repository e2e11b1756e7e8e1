/* The backslash escapes of string literals, which are Python's. */
#include "text/jinja/lexer.h"

#include <ctype.h>

static int32_t read_hexadecimal(run *r, value written, size_t *offset, size_t digits) {
    uint32_t number = 0;
    for (; digits; digits--, ++*offset) {
        int digit = *offset < written.length ? tolower((unsigned char)written.bytes[*offset]) : 0;
        if (!isxdigit(digit))
            run_fail(r, "an escape in the string lacks digits");
        number = number * 16 + (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    return (int32_t)number;
}

static bool is_octal(int32_t character) {
    return character >= '0' && character <= '7';
}

/* *offset is just after a backslash. */
static void add_escaped(run *r, value *out, value written, size_t *offset) {
    static const char simple[] = {['a'] = '\a', ['b'] = '\b', ['f'] = '\f',  ['n'] = '\n',  ['r'] = '\r',
                                  ['t'] = '\t', ['v'] = '\v', ['\\'] = '\\', ['\''] = '\'', ['"'] = '"'};
    int32_t character = text_next(r, written, offset);
    if (character == '\n')
        return;
    if (character >= 0x80) { /* Jinja escapes such characters first, and the two backslashes become one */
        text_add_escape(r, out, character, false);
        return;
    }
    if (character < (int32_t)sizeof simple && simple[character]) {
        character = (unsigned char)simple[character];
    } else if (character == 'x' || character == 'u' || character == 'U') {
        character = read_hexadecimal(r, written, offset, character == 'x' ? 2 : character == 'u' ? 4 : 8);
    } else if (is_octal(character)) {
        character -= '0';
        for (size_t end = MIN(*offset + 2, written.length);
             *offset < end && is_octal(written.bytes[*offset]);)
            character = character * 8 + written.bytes[(*offset)++] - '0';
    } else if (character == 'N') {
        run_fail(r, "\\N{...} is not supported; write the character itself");
    } else {
        text_add(r, out, TEXT("\\"));
    }
    text_add_character(r, out, character, false);
}

value jinja_unescape(run *r, value written) {
    value out = EMPTY_TEXT;
    size_t offset = 0;
    for (size_t found; (found = text_find(r, written, TEXT("\\"), offset)) != NOT_FOUND;) {
        text_add(r, &out, text_part(written, offset, found));
        offset = found + 1;
        add_escaped(r, &out, written, &offset);
    }
    text_add(r, &out, text_from(written, offset));
    return out;
}
