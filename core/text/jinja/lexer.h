/* Cuts a template into tokens, with Jinja's white-space control applied. */
#ifndef SLUICE_TEXT_JINJA_LEXER_H
#define SLUICE_TEXT_JINJA_LEXER_H

#include "text/jinja/text.h"

typedef enum {
    LEXEME_END,      /* of the template */
    LEXEME_DATA,     /* text between tags */
    LEXEME_NAME,     /* keywords too */
    LEXEME_CONSTANT, /* a string or number */
    LEXEME_SYMBOL    /* an operator, a bracket, or one of {{ }} {% %} */
} lexeme_kind;

typedef struct lexeme {
    lexeme_kind kind;
    uint32_t line;
    value content;
    struct lexeme *next;
} lexeme;

/* The list ends with a LEXEME_END whose `next` is itself. Nothing refers to `source` afterwards. */
const lexeme *jinja_lex(run *r, const char *source, size_t length);
/* The value of a string literal, given what is between its quotes. */
value jinja_unescape(run *r, value written);

#endif
