/* Prints a reply as it grows, and keeps it. */
#ifndef SLUICE_TOOLS_TEXT_STREAM_H
#define SLUICE_TOOLS_TEXT_STREAM_H

#include "cli.h"
#include "sluice_reply.h"

typedef struct {
    sluice_parser *parser;
    bool drops_space; /* from the start */
    FILE *copy;
    char *text; /* once finished: all that was printed, valid UTF-8 */
    size_t length;
} text_stream;

/* The stream must be zeroed. Call text_stream_free even after a failure. */
bool text_stream_open(text_stream *stream, const sluice_vocab *vocab, bool is_chat, sluice_error *err);
bool text_stream_add(text_stream *stream, int32_t token, sluice_error *err);
/* Ends the line. */
bool text_stream_finish(text_stream *stream, sluice_error *err);
void text_stream_free(text_stream *stream);

#endif
