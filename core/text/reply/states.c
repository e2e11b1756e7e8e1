/* The parser outside calls: the reply's opening, reasoning and text, and what stands between calls. */
#include "text/reply/parser.h"

#include <string.h>

match match_ahead(const sluice_parser *p, size_t ahead, const char *text) {
    size_t length = strlen(text), left = p->input.size - p->at - ahead;
    if (memcmp(p->input.data + p->at + ahead, text, MIN(length, left)) != 0)
        return MATCH_NO;
    return left >= length ? MATCH_YES : p->has_ended ? MATCH_NO : MATCH_NOT_YET;
}

match match_take(sluice_parser *p, const char *text) {
    match found = match_ahead(p, 0, text);
    if (found == MATCH_YES)
        p->at += strlen(text);
    return found;
}

bool skip_spaces(sluice_parser *p) {
    while (is_space(next_byte(p)))
        p->at++;
    return p->at < p->input.size;
}

void add_prose(sluice_parser *p, size_t start, size_t end) {
    bool may_end = p->takes_calls || p->prose == SLUICE_PIECE_REASONING || p->state == read_opening;
    for (size_t stop; start < end; start = stop + 1) {
        for (stop = start; stop < end && !is_marker(p->input.data[stop]);)
            stop++;
        pieces_add_prose(&p->out, p->prose, p->input.data + start, stop - start, may_end);
    }
}

static bool begin_prose(sluice_parser *p, sluice_piece_kind kind) {
    p->prose = kind;
    pieces_trim(&p->out);
    return become(p, read_prose);
}

static bool begin_call(sluice_parser *p, size_t start) {
    call_begin(p, start);
    return become(p, p->syntax->tags ? read_tagged_call : read_json_call);
}

bool read_opening(sluice_parser *p) {
    const sluice_reply_form *form = p->form;
    if (form->reasoning == REASONING_OPEN) {
        p->prose = SLUICE_PIECE_REASONING;
        return form->continues ? become(p, read_prose) : begin_prose(p, p->prose);
    }
    if (form->syntax == SYNTAX_HARMONY && !form->continues)
        return begin_header(p);
    bool takes_bare_call = p->takes_calls && form->syntax == SYNTAX_LLAMA && !form->continues;
    if (!form->reasoning && !takes_bare_call)
        return become(p, read_prose);
    size_t start = p->at;
    bool has_more = skip_spaces(p);
    add_prose(p, start, p->at);
    match thinks = form->reasoning ? match_take(p, THINK_OPEN) : MATCH_NO;
    if (!has_more || thinks == MATCH_NOT_YET)
        return false;
    if (thinks)
        return begin_prose(p, SLUICE_PIECE_REASONING);
    return takes_bare_call && next_byte(p) == '{' ? begin_call(p, p->at) : become(p, read_prose);
}

static match take_call_opening(sluice_parser *p) {
    if (!p->takes_calls || !p->syntax->open)
        return MATCH_NO;
    match found = match_take(p, p->syntax->open);
    /* Qwen3-Coder often leaves out the outer tag. */
    return found || p->form->syntax != SYNTAX_XML ? found : match_ahead(p, 0, p->syntax->tags->name_open);
}

bool read_prose(sluice_parser *p) {
    size_t start = p->at;
    while (p->at < p->input.size && next_byte(p) != '<' && !is_marker(next_byte(p)))
        p->at++;
    add_prose(p, start, p->at);
    start = p->at;
    if (p->at == p->input.size)
        return false;
    if (is_marker(next_byte(p)))
        return begin_header(p);
    bool in_think = p->prose == SLUICE_PIECE_REASONING && p->form->reasoning;
    match found = in_think ? match_take(p, THINK_CLOSE) : take_call_opening(p);
    if (found == MATCH_YES)
        return in_think ? begin_prose(p, SLUICE_PIECE_TEXT) : begin_call(p, start);
    if (found == MATCH_NO)
        add_prose(p, start, ++p->at);
    return found == MATCH_NO;
}

static bool ignore_the_rest(sluice_parser *p) {
    p->at = p->input.size;
    return false;
}

bool read_after_call(sluice_parser *p) {
    if (p->form->one_call)
        return become(p, ignore_the_rest);
    if (!skip_spaces(p))
        return false;
    if (p->syntax->arguments_key && next_byte(p) && strchr(",;]}", next_byte(p))) {
        p->at++;
        return true;
    }
    if (p->syntax->arguments_key && next_byte(p) == '{')
        return begin_call(p, p->at);
    return (!p->syntax->close || match_take(p, p->syntax->close) != MATCH_NOT_YET) && become(p, read_prose);
}
