/* Copies one JSON value a byte at a time, such that closing what is open always makes the copy valid.
 *
 * It mends the slips that leave no doubt: control characters and stray backslashes in strings, lone
 * surrogates, a comma before a closing bracket, and Python's True, False and None. */
#ifndef SLUICE_TEXT_REPLY_JSON_STREAM_H
#define SLUICE_TEXT_REPLY_JSON_STREAM_H

#include "text/reply/pieces.h"

enum { JSON_STREAM_DEPTH = 256 };

typedef enum {
    JSON_MORE,
    JSON_ENDED,        /* with this byte */
    JSON_ENDED_BEFORE, /* it, as a number does */
    JSON_BROKEN
} json_progress;

typedef struct {
    pieces *sink; /* takes note of failures */
    buffer *out;
    buffer waiting; /* commas, keys and words, until what follows makes them valid */
    size_t word;    /* where in that a word began */
    int state;
    bool in_key;
    char escape[12];
    size_t escape_length;
    size_t depth;
    char closers[JSON_STREAM_DEPTH];
} json_stream;

/* The stream must be zeroed or have been used before. Release `waiting` in the end. */
void json_stream_begin(json_stream *s, pieces *sink, buffer *out);
json_progress json_stream_add(json_stream *s, char byte);
/* Closes the string and the brackets that are open. */
void json_stream_close(json_stream *s);
/* Appends text as it would stand between quotes. */
void json_append_escaped(pieces *sink, buffer *out, const char *text, size_t length);

#endif
