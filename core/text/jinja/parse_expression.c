/* Expressions, from the tightest binding to the loosest. */
#include "text/jinja/parser.h"

typedef enum { LEVEL_COMPARISON, LEVEL_SUM, LEVEL_JOIN, LEVEL_PRODUCT, LEVEL_POWER, LEVEL_UNARY } precedence;

static node *constant_node(syntax_parser *p, value constant) {
    node *made = syntax_node(p, NODE_CONSTANT, NULL);
    made->constant = constant;
    return made;
}

static bool sees_string(const syntax_parser *p) {
    return p->current->kind == LEXEME_CONSTANT && p->current->content.kind == VALUE_TEXT;
}

static node *parse_constant(syntax_parser *p) {
    if (!sees_string(p))
        return constant_node(p, syntax_take(p));
    value text = EMPTY_TEXT;
    while (sees_string(p))
        text_add(p->r, &text, syntax_take(p));
    text.store = NULL; /* or renderings would grow it in place */
    return constant_node(p, text);
}

static node *parse_name(syntax_parser *p) {
    if (syntax_accepts(p, "true") || syntax_accepts(p, "True"))
        return constant_node(p, boolean_value(true));
    if (syntax_accepts(p, "false") || syntax_accepts(p, "False"))
        return constant_node(p, boolean_value(false));
    if (syntax_accepts(p, "none") || syntax_accepts(p, "None"))
        return constant_node(p, NONE);
    node *name = constant_node(p, syntax_take(p));
    name->kind = NODE_NAME;
    for (implicit_name which = 0; which < IMPLICITS; which++)
        p->mentions[which] += values_equal(p->r, name->constant, syntax_implicit_name(which));
    return name;
}

static node *parse_collection(syntax_parser *p, node_kind kind, const char *closing) {
    node *collection = syntax_node(p, kind, NULL), **end = &collection->items;
    while (syntax_continues(p, closing, !collection->items)) {
        end = syntax_append(end, syntax_expression(p));
        if (kind == NODE_DICT) {
            syntax_expect(p, ":");
            end = syntax_append(end, syntax_expression(p));
        }
    }
    return collection;
}

static node *parse_primary(syntax_parser *p) {
    if (p->current->kind == LEXEME_NAME)
        return parse_name(p);
    if (p->current->kind == LEXEME_CONSTANT)
        return parse_constant(p);
    if (syntax_accepts(p, "["))
        return parse_collection(p, NODE_LIST, "]");
    if (syntax_accepts(p, "{"))
        return parse_collection(p, NODE_DICT, "}");
    if (!syntax_accepts(p, "("))
        syntax_reject(p, "an expression");
    node *inner = syntax_sees(p, ")") ? syntax_node(p, NODE_TUPLE, NULL) : syntax_tuple(p, syntax_expression);
    syntax_expect(p, ")");
    return inner;
}

static node *parse_argument(syntax_parser *p) {
    if (syntax_accepts(p, "*"))
        return syntax_node(p, NODE_SPREAD, syntax_expression(p));
    if (syntax_accepts(p, "**"))
        return syntax_node(p, NODE_SPREAD_KEYWORDS, syntax_expression(p));
    const lexeme *next = p->current->next;
    if (next->kind != LEXEME_SYMBOL || !text_is(next->content, "="))
        return syntax_expression(p);
    value name = syntax_take_name(p);
    syntax_expect(p, "=");
    node *keyword = syntax_node(p, NODE_KEYWORD, syntax_expression(p));
    keyword->constant = name;
    return keyword;
}

/* What follows an opening parenthesis. */
static node *parse_arguments(syntax_parser *p, node *call) {
    bool past_positional = false;
    for (node **end = &call->items; syntax_continues(p, ")", !call->items);) {
        node *argument = parse_argument(p);
        if (past_positional && argument->kind < NODE_KEYWORD)
            run_fail(p->r, "a plain argument cannot follow a named or spread one");
        past_positional = argument->kind >= NODE_KEYWORD;
        end = syntax_append(end, argument);
    }
    return call;
}

static node *parse_bound(syntax_parser *p) {
    return syntax_sees(p, ":") || syntax_sees(p, "]") ? constant_node(p, NONE) : syntax_expression(p);
}

static node *parse_subscript(syntax_parser *p, node *subject) {
    node *subscript = syntax_node(p, NODE_ITEM, subject);
    node *first = syntax_sees(p, ":") ? constant_node(p, NONE) : syntax_tuple(p, syntax_expression);
    if (syntax_accepts(p, ":")) {
        subscript->kind = NODE_SLICE;
        subscript->items = first;
        first->next = parse_bound(p);
        first->next->next = syntax_accepts(p, ":") ? parse_bound(p) : constant_node(p, NONE);
    } else {
        subscript->operand = first;
    }
    syntax_expect(p, "]");
    return subscript;
}

static node *parse_member(syntax_parser *p, node *subject) {
    bool is_index = p->current->content.kind == VALUE_INTEGER;
    node *member = syntax_node(p, is_index ? NODE_ITEM : NODE_ATTRIBUTE, subject);
    if (is_index)
        member->operand = parse_constant(p);
    else
        member->constant = syntax_take_name(p);
    return member;
}

static node *parse_postfix(syntax_parser *p, node *subject) {
    for (;;) {
        if (syntax_accepts(p, "."))
            subject = parse_member(p, subject);
        else if (syntax_accepts(p, "["))
            subject = parse_subscript(p, subject);
        else if (syntax_accepts(p, "("))
            subject = parse_arguments(p, syntax_node(p, NODE_CALL, subject));
        else
            return subject;
    }
}

node *syntax_filter(syntax_parser *p, node *subject) {
    node *filter = syntax_node(p, NODE_FILTER, subject);
    filter->constant = syntax_take_name(p);
    return syntax_accepts(p, "(") ? parse_arguments(p, filter) : filter;
}

/* As in `is divisibleby 3`. */
static bool sees_bare_argument(const syntax_parser *p) {
    if (p->current->kind == LEXEME_NAME)
        return !syntax_sees(p, "else") && !syntax_sees(p, "or") && !syntax_sees(p, "and");
    return p->current->kind == LEXEME_CONSTANT || syntax_sees(p, "[") || syntax_sees(p, "{");
}

static node *parse_test(syntax_parser *p, node *subject) {
    bool negated = syntax_accepts(p, "not");
    node *test = syntax_node(p, NODE_TEST, subject);
    test->constant = syntax_take_name(p);
    if (syntax_accepts(p, "("))
        parse_arguments(p, test);
    else if (sees_bare_argument(p))
        test->items = parse_postfix(p, parse_primary(p));
    return negated ? syntax_node(p, NODE_NOT, test) : test;
}

static node *parse_signed(syntax_parser *p) {
    bool negative = syntax_accepts(p, "-");
    if (!negative && !syntax_accepts(p, "+"))
        return parse_postfix(p, parse_primary(p));
    run_enter(p->r);
    node *sign = syntax_node(p, NODE_SIGN, parse_signed(p));
    run_leave(p->r);
    sign->operation = negative ? OPERATOR_SUBTRACT : OPERATOR_ADD;
    return sign;
}

static node *parse_filtered(syntax_parser *p) {
    for (node *subject = parse_signed(p);;) {
        if (syntax_accepts(p, "|"))
            subject = syntax_filter(p, subject);
        else if (syntax_accepts(p, "is"))
            subject = parse_test(p, subject);
        else if (syntax_accepts(p, "("))
            subject = parse_arguments(p, syntax_node(p, NODE_CALL, subject));
        else
            return subject;
    }
}

/* A node for the operator of that level which comes next, if one does. */
static node *parse_operator(syntax_parser *p, precedence level, node *subject) {
    static const struct {
        const char *spelling;
        precedence level;
    } operators[] = {[OPERATOR_ADD] = {"+", LEVEL_SUM},
                     [OPERATOR_SUBTRACT] = {"-", LEVEL_SUM},
                     [OPERATOR_MULTIPLY] = {"*", LEVEL_PRODUCT},
                     [OPERATOR_DIVIDE] = {"/", LEVEL_PRODUCT},
                     [OPERATOR_FLOOR_DIVIDE] = {"//", LEVEL_PRODUCT},
                     [OPERATOR_REMAINDER] = {"%", LEVEL_PRODUCT},
                     [OPERATOR_POWER] = {"**", LEVEL_POWER},
                     [OPERATOR_JOIN] = {"~", LEVEL_JOIN},
                     [OPERATOR_EQUAL] = {"==", LEVEL_COMPARISON},
                     [OPERATOR_UNEQUAL] = {"!=", LEVEL_COMPARISON},
                     [OPERATOR_LESS] = {"<", LEVEL_COMPARISON},
                     [OPERATOR_LESS_OR_EQUAL] = {"<=", LEVEL_COMPARISON},
                     [OPERATOR_GREATER] = {">", LEVEL_COMPARISON},
                     [OPERATOR_GREATER_OR_EQUAL] = {">=", LEVEL_COMPARISON},
                     [OPERATOR_IN] = {"in", LEVEL_COMPARISON},
                     [OPERATOR_NOT_IN] = {"not", LEVEL_COMPARISON}};
    for (binary_operator operation = 0; operation < COUNT_OF(operators); operation++) {
        if (operators[operation].level != level || !syntax_accepts(p, operators[operation].spelling))
            continue;
        if (operation == OPERATOR_NOT_IN)
            syntax_expect(p, "in");
        node *binary = syntax_node(p, NODE_BINARY, subject);
        binary->operation = operation;
        return binary;
    }
    return NULL;
}

/* Unlike Python's, Jinja's ** groups to the left as the others do. */
static node *parse_arithmetic(syntax_parser *p, precedence level) {
    if (level == LEVEL_UNARY)
        return parse_filtered(p);
    node *left = parse_arithmetic(p, level + 1);
    for (node *binary; (binary = parse_operator(p, level, left)); left = binary)
        binary->operand = parse_arithmetic(p, level + 1);
    return left;
}

static node *parse_comparison(syntax_parser *p) {
    node *first = parse_arithmetic(p, LEVEL_SUM), *links = NULL, **end = &links;
    for (node *link; (link = parse_operator(p, LEVEL_COMPARISON, NULL)); end = syntax_append(end, link))
        link->operand = parse_arithmetic(p, LEVEL_SUM);
    if (!links)
        return first;
    node *comparison = syntax_node(p, NODE_COMPARISON, first);
    comparison->items = links;
    return comparison;
}

static node *parse_negation(syntax_parser *p) {
    run_enter(p->r);
    node *parsed =
        syntax_accepts(p, "not") ? syntax_node(p, NODE_NOT, parse_negation(p)) : parse_comparison(p);
    run_leave(p->r);
    return parsed;
}

static node *parse_chain(syntax_parser *p, const char *word, node_kind kind,
                         node *(*part)(syntax_parser *p)) {
    node *left = part(p);
    while (syntax_accepts(p, word)) {
        left = syntax_node(p, kind, left);
        left->operand = part(p);
    }
    return left;
}

static node *parse_conjunction(syntax_parser *p) {
    return parse_chain(p, "and", NODE_AND, parse_negation);
}

node *syntax_disjunction(syntax_parser *p) {
    return parse_chain(p, "or", NODE_OR, parse_conjunction);
}

node *syntax_expression(syntax_parser *p) {
    run_enter(p->r);
    node *expression = syntax_disjunction(p);
    while (syntax_accepts(p, "if")) {
        node *conditional = syntax_node(p, NODE_CONDITIONAL, syntax_disjunction(p));
        conditional->operand = expression;
        conditional->otherwise =
            syntax_accepts(p, "else") ? syntax_expression(p) : constant_node(p, undefined_value(NONE));
        expression = conditional;
    }
    run_leave(p->r);
    return expression;
}

node *syntax_tuple(syntax_parser *p, node *(*item)(syntax_parser *p)) {
    node *last = item(p);
    if (!syntax_sees(p, ","))
        return last;
    node *tuple = syntax_node(p, NODE_TUPLE, NULL);
    tuple->items = last;
    while (syntax_accepts(p, ",") && !syntax_sees(p, ")") && !syntax_sees(p, "}}") && !syntax_sees(p, "%}"))
        last = last->next = item(p);
    return tuple;
}
