/* The parser's public calls, and the way from tokens to valid UTF-8. */
#include "text/reply/parser.h"

#include <stdlib.h>
#include <string.h>

sluice_parser *sluice_parser_new(const sluice_vocab *vocab, const sluice_reply_form *form,
                                 const char *const *stops, size_t stop_count, sluice_error *err) {
    /* Text that goes on from a prompt, with no reasoning and no tools. */
    static const sluice_reply_form plain = {.continues = true};
    sluice_parser *p = allocate(1, sizeof *p, err);
    if (!p)
        return NULL;
    p->vocab = vocab;
    p->form = form ? form : &plain;
    p->syntax = &call_syntaxes[p->form->syntax];
    p->takes_calls = json_object_size(p->form->tools);
    p->state = read_opening;
    if (pieces_open(&p->out, stops, stop_count, err) && buffer_extend(&p->input, 0, err))
        return p;
    sluice_parser_free(p);
    return NULL;
}

void sluice_parser_free(sluice_parser *parser) {
    if (!parser)
        return;
    call_in_progress *c = &parser->call;
    buffer *buffers[] = {&parser->input, &c->name, &c->arguments, &c->key, &c->value, &c->json.waiting};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    pieces_close(&parser->out);
    free(parser);
}

static void replace_partial(sluice_parser *p) {
    if (p->partial_length)
        pieces_append(&p->out, &p->input, "\xef\xbf\xbd", 3);
    p->partial_length = 0;
}

/* The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF. */
static bool continues_character(const sluice_parser *p, uint8_t byte) {
    uint8_t lead = p->partial_length == 1 ? p->partial[0] : 0;
    return byte >= (lead == 0xe0   ? 0xa0
                    : lead == 0xf0 ? 0x90
                                   : 0x80) &&
           byte <= (lead == 0xed   ? 0x9f
                    : lead == 0xf4 ? 0x8f
                                   : 0xbf);
}

static void add_byte(sluice_parser *p, uint8_t byte) {
    if (!continues_character(p, byte))
        replace_partial(p);
    p->partial[p->partial_length++] = byte;
    uint8_t lead = p->partial[0];
    if ((lead >= 0x80 && lead < 0xc2) || lead > 0xf4) {
        replace_partial(p);
    } else if (p->partial_length == 1U + (lead >= 0xc2) + (lead >= 0xe0) + (lead >= 0xf0)) {
        pieces_append(&p->out, &p->input, p->partial, p->partial_length);
        p->partial_length = 0;
    }
}

/* Whether a control token's text means something in this reply. */
static bool is_tag(const sluice_parser *p, const char *text) {
    if (p->form->reasoning && (!strcmp(text, THINK_OPEN) || !strcmp(text, THINK_CLOSE)))
        return true;
    const argument_tags *t = p->syntax->tags ? p->syntax->tags : &(argument_tags){0};
    const char *tags[] = {p->syntax->open, p->syntax->close, t->key_open,
                          t->key_close,    t->value_open,    t->value_close};
    for (size_t i = 0; p->takes_calls && i < COUNT_OF(tags); i++)
        if (tags[i] && !strcmp(text, tags[i]))
            return true;
    return false;
}

static void add_token(sluice_parser *p, int32_t token) {
    size_t length;
    const char *text = sluice_token_text(p->vocab, token, &length);
    for (int i = 0; p->form->syntax == SYNTAX_HARMONY && i < HARMONY_TOKENS; i++)
        if (!strcmp(text, harmony_spellings[i])) {
            replace_partial(p);
            pieces_append(&p->out, &p->input, &(uint8_t){FIRST_MARKER + i}, 1);
            return;
        }
    if (sluice_token_ends_generation(p->vocab, token) ||
        (sluice_token_is_control(p->vocab, token) && !is_tag(p, text)))
        return;
    bool added_space =
        !p->has_begun && !p->form->continues && *text == ' ' && sluice_vocab_adds_space(p->vocab);
    p->has_begun = true;
    for (size_t i = added_space; i < length; i++)
        add_byte(p, (uint8_t)text[i]);
}

static void run_states(sluice_parser *p) {
    while (!p->out.failed && p->out.stopped < 0 && p->state(p)) {
    }
}

bool sluice_parser_feed(sluice_parser *parser, int32_t token, sluice_error *err) {
    parser->out.err = err;
    if (!parser->has_ended && parser->out.stopped < 0) {
        add_token(parser, token);
        run_states(parser);
    }
    return !parser->out.failed || FAIL_MEMORY(err);
}

bool sluice_parser_finish(sluice_parser *parser, sluice_error *err) {
    parser->out.err = err;
    replace_partial(parser);
    parser->has_ended = true;
    run_states(parser);
    if (parser->prose == SLUICE_PIECE_REASONING)
        pieces_trim(&parser->out);
    pieces_finish(&parser->out);
    return !parser->out.failed || FAIL_MEMORY(err);
}

bool sluice_parser_next(sluice_parser *parser, sluice_piece *piece) {
    return pieces_next(&parser->out, piece);
}

int32_t sluice_parser_stopped(const sluice_parser *parser) {
    return parser->out.stopped;
}

bool sluice_parser_cut_call(const sluice_parser *parser) {
    return parser->cut_call;
}
