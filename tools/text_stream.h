/* Prints a reply as it grows, in whole UTF-8 characters, and keeps it. A zeroed stream is empty. */
#ifndef SLUICE_TOOLS_TEXT_STREAM_H
#define SLUICE_TOOLS_TEXT_STREAM_H

#include "cli.h"

typedef struct {
    uint8_t pending[4]; /* the start of a character */
    size_t pending_length;
    FILE *copy;
    char *text; /* once finished: all that was printed, valid UTF-8, or NULL if that is nothing */
    size_t length;
} text_stream;

/* Bytes that belong to no character become U+FFFD. */
bool text_stream_add(text_stream *stream, const char *bytes, size_t length, sluice_error *err);
/* Ends the line. */
bool text_stream_finish(text_stream *stream, sluice_error *err);
void text_stream_free(text_stream *stream);

#endif
