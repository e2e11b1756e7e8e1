/* Harmony's headers. A reply is a row of messages, and each header says what its message holds. */
#include "text/reply/parser.h"

#include <string.h>

enum { MAX_HEADER_BYTES = 2 * MAX_NAME_BYTES };

bool begin_header(sluice_parser *p) {
    if (p->prose == SLUICE_PIECE_REASONING)
        p->out.blank.size = 0;
    call_begin(p, p->at);
    return become(p, read_header);
}

static const char *find(const sluice_parser *p, const char *text) {
    const char *found = memmem(p->input.data + p->call.start, p->at - p->call.start, text, strlen(text));
    return found ? found + strlen(text) : NULL;
}

static bool begin_message(sluice_parser *p) {
    const char *name = find(p, "to=functions.");
    name = name ? name : find(p, "to=");
    size_t length = 0;
    while (name && !is_space(name[length]) && !is_marker(name[length]))
        length++;
    p->prose = !name && find(p, "analysis") ? SLUICE_PIECE_REASONING : SLUICE_PIECE_TEXT;
    p->call.start = p->at;
    return become(p, p->takes_calls && call_set_name(p, name, length) ? read_bare_arguments : read_prose);
}

bool read_header(sluice_parser *p) {
    const char *header = p->input.data + p->call.start;
    while (p->at < p->input.size) {
        /* Giving up only where a character starts keeps the text whole. */
        if (p->at - p->call.start > MAX_HEADER_BYTES && (next_byte(p) & 0xc0) != 0x80)
            return call_abandon(p);
        if ((uint8_t)p->input.data[p->at++] == FIRST_MARKER + HARMONY_MESSAGE)
            return begin_message(p);
    }
    /* A header that was cut off says nothing, but a model may have written text in place of one. */
    return p->has_ended && !is_marker(*header) && !find(p, "to=functions.") && call_abandon(p);
}
