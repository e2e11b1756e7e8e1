#include "text/grammar/scanner.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

bool scan_text(scanner *s, const char *text) {
    size_t length = strlen(text);
    if ((size_t)(s->end - s->at) < length || memcmp(s->at, text, length) != 0)
        return false;
    s->at += length;
    return true;
}

bool scan_character(scanner *s, uint32_t *character) {
    int32_t found;
    ssize_t length = utf8proc_iterate((const uint8_t *)s->at, s->end - s->at, &found);
    *character = (uint32_t)found;
    s->at += MAX(length, 0);
    return length > 0;
}

bool scan_hexadecimal(scanner *s, int digits, uint32_t *character) {
    for (*character = 0; digits && isxdigit((uint8_t)scan_peek(s)); digits--, s->at++)
        *character = *character << 4 | (*s->at <= '9' ? *s->at - '0' : (*s->at | ' ') - 'a' + 10);
    return !digits && *character <= LAST_CHARACTER;
}

bool scan_number(scanner *s, uint32_t *number) {
    const char *start = s->at;
    uint64_t sum = 0;
    for (; isdigit((uint8_t)scan_peek(s)); s->at++)
        sum = MIN(sum * 10 + (uint64_t)(*s->at - '0'), INT32_MAX);
    if (s->at > start)
        *number = (uint32_t)sum;
    return s->at > start;
}

static bool scan_spaced_number(scanner *s, uint32_t *number) {
    while (scan_text(s, " ")) {
    }
    bool found = scan_number(s, number);
    while (scan_text(s, " ")) {
    }
    return found;
}

bool scan_repeat(scanner *s, uint32_t *min, uint32_t *max) {
    *min = scan_peek(s) == '+';
    *max = scan_peek(s) == '?' ? 1 : UNBOUNDED;
    if (scan_text(s, "*") || scan_text(s, "+") || scan_text(s, "?"))
        return true;
    scanner ahead = *s;
    if (!scan_text(&ahead, "{"))
        return false;
    bool has_number = scan_spaced_number(&ahead, min);
    if (scan_text(&ahead, ","))
        has_number |= scan_spaced_number(&ahead, max);
    else
        *max = *min;
    if (!has_number || *min > *max || !scan_text(&ahead, "}"))
        return false;
    *s = ahead;
    return true;
}
