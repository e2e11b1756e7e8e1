/* The inside of the reply parser. It is a chain of states, each a function that reads what it can of the
 * input and says whether to go on. What a state decides never depends on how much input it saw at once. */
#ifndef SLUICE_TEXT_REPLY_PARSER_H
#define SLUICE_TEXT_REPLY_PARSER_H

#include "text/reply/form.h"
#include "text/reply/json_stream.h"

enum {
    /* In the input, Harmony's tokens are the bytes from here, which UTF-8 does not use. So text cannot forge
     * them. */
    FIRST_MARKER = 0xf8,
    MAX_NAME_BYTES = 256
};

typedef bool parser_state(sluice_parser *p);

typedef struct {
    size_t start; /* in the input */
    buffer name, arguments, key, value;
    bool has_name, has_arguments, is_announced;
    size_t count;   /* of tagged arguments */
    unsigned types; /* of the value in hand */
    bool streams_value;
    json_stream json;
} call_in_progress;

struct sluice_parser {
    const sluice_vocab *vocab;
    const sluice_reply_form *form;
    const call_syntax *syntax;
    bool takes_calls;

    uint8_t partial[4]; /* the start of a character */
    size_t partial_length;
    buffer input; /* valid UTF-8, and markers */
    size_t at;
    bool has_begun, has_ended; /* the input */

    parser_state *state;
    sluice_piece_kind prose; /* text or reasoning */
    call_in_progress call;
    bool cut_call;
    pieces out;
};

typedef enum { MATCH_NO, MATCH_NOT_YET, MATCH_YES } match;

/* states.c */
parser_state read_opening, read_prose, read_after_call;
/* Whether `text` stands in the input, `ahead` bytes on. */
match match_ahead(const sluice_parser *p, size_t ahead, const char *text);
/* The same right here, and moves past it. */
match match_take(sluice_parser *p, const char *text);
/* Says whether there is input after the white space. */
bool skip_spaces(sluice_parser *p);
/* Passes on the input between two offsets as prose, without its markers. */
void add_prose(sluice_parser *p, size_t start, size_t end);

static inline bool become(sluice_parser *p, parser_state *state) {
    p->state = state;
    return true;
}

static inline char next_byte(const sluice_parser *p) {
    return p->input.data[p->at];
}

static inline bool is_marker(char byte) {
    return (uint8_t)byte >= FIRST_MARKER;
}

/* calls.c */
parser_state read_json_call, read_bare_arguments;
void call_begin(sluice_parser *p, size_t start);
bool call_set_name(sluice_parser *p, const char *name, size_t length);
/* Passes on the arguments so far, if the call has grown too long to hold back. */
void call_stream(sluice_parser *p);
bool call_complete(sluice_parser *p);
/* For a call that is broken or cut off. Its arguments must have been closed. */
bool call_abandon(sluice_parser *p);
/* NULL if it is no JSON, or for lack of memory, which fails the parser. */
json_t *call_read_json(sluice_parser *p, const char *text, size_t length);

/* tagged_calls.c and harmony.c */
parser_state read_tagged_call, read_header;
bool begin_header(sluice_parser *p);

#endif
