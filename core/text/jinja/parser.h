/* What the parsers of expressions and of statements share. */
#ifndef SLUICE_TEXT_JINJA_PARSER_H
#define SLUICE_TEXT_JINJA_PARSER_H

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

/* Variables that a loop or macro has only if it mentions them. */
typedef enum { IMPLICIT_LOOP, IMPLICIT_CALLER, IMPLICIT_VARARGS, IMPLICIT_KWARGS, IMPLICITS } implicit_name;

typedef struct {
    run *r;
    const lexeme *current;
    bool in_loop;
    size_t mentions[IMPLICITS]; /* so far */
} syntax_parser;

/* parser.c. A `spelling` is that of a name or a symbol. */

bool syntax_sees(const syntax_parser *p, const char *spelling);
bool syntax_accepts(syntax_parser *p, const char *spelling);
void syntax_expect(syntax_parser *p, const char *spelling);
/* Returns the current token's content, and moves on. */
value syntax_take(syntax_parser *p);
value syntax_take_name(syntax_parser *p);
_Noreturn void syntax_reject(syntax_parser *p, const char *wanted);
/* In a list between commas: whether another item follows. If not, takes the `closing`. */
bool syntax_continues(syntax_parser *p, const char *closing, bool is_first);
node *syntax_node(syntax_parser *p, node_kind kind, node *subject);
/* Puts `item` at the end of a list, and returns the new end. */
node **syntax_append(node **end, node *item);
value syntax_implicit_name(implicit_name which);

/* parse_expression.c */

node *syntax_expression(syntax_parser *p);
/* An expression that leaves a following "if" alone. */
node *syntax_disjunction(syntax_parser *p);
/* One item, or a tuple of several between commas. */
node *syntax_tuple(syntax_parser *p, node *(*item)(syntax_parser *p));
/* The name and arguments that follow a "|". */
node *syntax_filter(syntax_parser *p, node *subject);

#endif
