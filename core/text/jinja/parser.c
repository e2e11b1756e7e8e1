/* Reading tokens and making nodes. */
#include "text/jinja/parser.h"

bool syntax_sees(const syntax_parser *p, const char *spelling) {
    lexeme_kind kind = p->current->kind;
    return (kind == LEXEME_NAME || kind == LEXEME_SYMBOL) && text_is(p->current->content, spelling);
}

value syntax_take(syntax_parser *p) {
    value content = p->current->content;
    p->r->line = p->current->line;
    p->current = p->current->next;
    return content;
}

bool syntax_accepts(syntax_parser *p, const char *spelling) {
    bool seen = syntax_sees(p, spelling);
    if (seen)
        syntax_take(p);
    return seen;
}

static _Noreturn void reject(syntax_parser *p, const char *wanted, const char *quote) {
    p->r->line = p->current->line;
    if (p->current->kind == LEXEME_END)
        run_fail(p->r, "expected %s%s%s, but the template ends", quote, wanted, quote);
    value found = value_repr(p->r, p->current->content);
    run_fail(p->r, "expected %s%s%s, not %.*s", quote, wanted, quote, SPELLED(found));
}

void syntax_reject(syntax_parser *p, const char *wanted) {
    reject(p, wanted, "");
}

void syntax_expect(syntax_parser *p, const char *spelling) {
    if (!syntax_accepts(p, spelling))
        reject(p, spelling, "'");
}

value syntax_take_name(syntax_parser *p) {
    if (p->current->kind != LEXEME_NAME)
        syntax_reject(p, "a name");
    return syntax_take(p);
}

bool syntax_continues(syntax_parser *p, const char *closing, bool is_first) {
    if (is_first || syntax_accepts(p, ","))
        return !syntax_accepts(p, closing);
    syntax_expect(p, closing);
    return false;
}

node *syntax_node(syntax_parser *p, node_kind kind, node *subject) {
    node *made = run_alloc(p->r, 1, sizeof *made);
    made->kind = kind;
    made->line = p->r->line;
    made->subject = subject;
    return made;
}

node **syntax_append(node **end, node *item) {
    *end = item;
    return &item->next;
}

value syntax_implicit_name(implicit_name which) {
    const value names[IMPLICITS] = {TEXT("loop"), TEXT("caller"), TEXT("varargs"), TEXT("kwargs")};
    return names[which];
}
