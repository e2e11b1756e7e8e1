/* The parser's output: a queue of pieces. White space and the starts of stop strings wait on their way in. */
#ifndef SLUICE_TEXT_REPLY_PIECES_H
#define SLUICE_TEXT_REPLY_PIECES_H

#include "base/arena.h"
#include "base/buffer.h"
#include "sluice_reply.h"

typedef struct {
    buffer text, records;
    size_t taken; /* records */

    buffer blank; /* white space, which is dropped if the text ends here */
    bool skips_blank, has_text;

    struct stop_string *stops;
    size_t stop_count;
    arena stop_memory;
    buffer held;
    size_t released; /* bytes of it */
    int32_t stopped;

    bool failed;
    sluice_error *err;
} pieces;

bool pieces_open(pieces *out, const char *const *stops, size_t stop_count, sluice_error *err);
void pieces_close(pieces *out);
/* buffer_append, with the failure noted in `out`. */
void pieces_append(pieces *out, buffer *to, const void *bytes, size_t length);
/* Adds a name or arguments. */
void pieces_add(pieces *out, sluice_piece_kind kind, const char *text, size_t length);
/* Adds text or reasoning. If `may_end`, white space at its end waits for what follows. */
void pieces_add_prose(pieces *out, sluice_piece_kind kind, const char *text, size_t length, bool may_end);
/* Drops the white space on both sides of this point. */
void pieces_trim(pieces *out);
void pieces_finish(pieces *out);
bool pieces_next(pieces *out, sluice_piece *piece);

static inline bool is_space(char c) {
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

#endif
