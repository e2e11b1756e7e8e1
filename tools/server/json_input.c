/* JSON from clients. One pass before jansson's bounds the memory that it will take, and rewrites two things
 * that are valid JSON but that it refuses. Either would stay in a conversation and fail every later turn. */
#include "exchange.h"
#include "sluice_json.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { ESCAPE_LENGTH = 6, BYTES_PER_VALUE = 128, LONG_DIGITS = 19, MOST_DIGITS = 99 };

/* 1 for the escape of a high surrogate, 2 for that of a low one, and otherwise 0. */
static int surrogate_at(const char *at) {
    if (at[0] != '\\' || at[1] != 'u' || tolower((uint8_t)at[2]) != 'd' || !isxdigit((uint8_t)at[3]) ||
        !isxdigit((uint8_t)at[4]) || !isxdigit((uint8_t)at[5]))
        return 0;
    return at[3] < '8' ? 0 : tolower((uint8_t)at[3]) < 'c' ? 1 : 2;
}

/* JavaScript clients cut long tool results between the halves of a character. Returns the string's end. */
static char *mend_string(char *at) {
    static const char replacement[ESCAPE_LENGTH] = {'\\', 'u', 'f', 'f', 'f', 'd'};
    while (*(at += strcspn(at, "\"\\")) == '\\' && at[1]) {
        if (surrogate_at(at) == 1 && surrogate_at(at + ESCAPE_LENGTH) == 2)
            at += ESCAPE_LENGTH;
        else if (surrogate_at(at))
            memcpy(at, replacement, sizeof replacement);
        at += 2;
    }
    return at + (*at != '\0');
}

/* Schemas bound unsigned 64-bit integers by 18446744073709551615. That becomes a real. Returns its end. */
static char *mend_number(char *at) {
    size_t length = strspn(at, "0123456789+-.eE"), sign = *at == '-',
           digits = strspn(at + sign, "0123456789");
    if (digits >= LONG_DIGITS && digits <= MOST_DIGITS && sign + digits == length) {
        errno = 0;
        if (strtoll(at, NULL, 10) && errno) {
            char real[32];
            int written = snprintf(real, sizeof real, "%.13e", strtod(at, NULL));
            memcpy(memset(at, ' ', length), real, (size_t)written);
        }
    }
    return at + length;
}

static bool survey(exchange *x, char *at) {
    long depth = 0, values = 0;
    while (*at && depth <= MOST_NESTING && values <= MOST_JSON_VALUES) {
        bool opens = *at == '[' || *at == '{';
        depth += opens - (*at == ']' || *at == '}');
        values += opens || *at == ',';
        at = *at == '"'                            ? mend_string(at + 1)
             : *at == '-' || isdigit((uint8_t)*at) ? mend_number(at)
                                                   : at + 1;
    }
    if (depth > MOST_NESTING)
        REFUSE(x, "the JSON is nested deeper than the limit of %d levels", MOST_NESTING);
    if (values > MOST_JSON_VALUES)
        refuse_with(x, 413, NULL, "the JSON has more than the limit of %d values", MOST_JSON_VALUES);
    return !x->status && (!x->server || hold_bytes(x, (size_t)values * BYTES_PER_VALUE));
}

json_t *parse_json_object(exchange *x, bytes *text) {
    if (!text->length) {
        REFUSE(x, "the body is empty; send a JSON object");
        return NULL;
    }
    if (!strncmp(text->data, "\xef\xbb\xbf", 3)) /* a byte-order mark, as PowerShell writes */
        memset(text->data, ' ', 3);
    if (!survey(x, text->data))
        return NULL;
    json_error_t fault;
    json_t *value = sluice_json_load(text->data, text->length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &fault);
    if (json_is_object(value))
        return value;
    if (value)
        REFUSE(x, "the body must be a JSON object");
    else if (had_memory(x, !json_lacked_memory(value, &fault)))
        REFUSE(x, "the body is not valid JSON: %s, at byte %d", fault.text, fault.position);
    json_decref(value);
    return NULL;
}
