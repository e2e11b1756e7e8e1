/* Statements. Each parser starts after the statement's name and stops before the "%}" of its last tag. */
#include "text/jinja/parser.h"

static node *parse_statements(syntax_parser *p);

static node *parse_body(syntax_parser *p) {
    syntax_accepts(p, ":");
    syntax_expect(p, "%}");
    return parse_statements(p);
}

static node *scope_of(syntax_parser *p, node *targets, node *body) {
    node *scope = syntax_node(p, NODE_SCOPE, NULL);
    scope->items = targets;
    scope->body = body;
    return scope;
}

static node *target_named(syntax_parser *p, value name) {
    node *target = syntax_node(p, NODE_TARGET, NULL);
    target->constant = name;
    return target;
}

static node *parse_target(syntax_parser *p) {
    if (!syntax_accepts(p, "("))
        return target_named(p, syntax_take_name(p));
    run_enter(p->r);
    node *tuple = syntax_tuple(p, parse_target);
    run_leave(p->r);
    syntax_expect(p, ")");
    return tuple;
}

static node *parse_target_or_attribute(syntax_parser *p) {
    node *target = parse_target(p);
    if (target->kind != NODE_TARGET || !syntax_accepts(p, "."))
        return target;
    target->kind = NODE_NAME;
    node *attribute = syntax_node(p, NODE_ATTRIBUTE, target);
    attribute->constant = syntax_take_name(p);
    return attribute;
}

/* Gives a scope the implicit variable if its statements, just parsed, mention it. */
static void add_implicit(syntax_parser *p, const syntax_parser *before, node *scope, implicit_name which) {
    value name = syntax_implicit_name(which);
    if (p->mentions[which] == before->mentions[which])
        return;
    for (const node *target = scope->items; target; target = target->next)
        if (values_equal(p->r, target->constant, name))
            return;
    node *implicit = target_named(p, name);
    implicit->next = scope->operand;
    scope->operand = implicit;
}

static node *parse_if(syntax_parser *p) {
    run_enter(p->r);
    node *branch = syntax_node(p, NODE_IF, syntax_tuple(p, syntax_disjunction));
    branch->body = parse_body(p);
    if (syntax_accepts(p, "elif")) {
        branch->otherwise = parse_if(p);
    } else {
        branch->otherwise = syntax_accepts(p, "else") ? parse_body(p) : NULL;
        syntax_expect(p, "endif");
    }
    run_leave(p->r);
    return branch;
}

static node *parse_for(syntax_parser *p) {
    node *target = syntax_tuple(p, parse_target);
    syntax_expect(p, "in");
    node *loop = syntax_node(p, NODE_FOR, syntax_tuple(p, syntax_disjunction));
    if (syntax_accepts(p, "if")) { /* the target comes first in both scopes, so its slots are the same */
        loop->operand = scope_of(p, target, NULL);
        loop->operand->subject = syntax_expression(p);
    }
    loop->is_recursive = syntax_accepts(p, "recursive");
    syntax_parser before = *p;
    p->in_loop = true;
    loop->body = scope_of(p, target, parse_body(p));
    add_implicit(p, &before, loop->body, IMPLICIT_LOOP);
    p->in_loop = before.in_loop && !loop->is_recursive;
    if (syntax_accepts(p, "else"))
        loop->otherwise = scope_of(p, NULL, parse_body(p));
    p->in_loop = before.in_loop;
    syntax_expect(p, "endfor");
    return loop;
}

/* An expression for what a block prints, through the filters of its opening tag. */
static node *parse_filtered_block(syntax_parser *p, bool starts_with_filter, const char *ending) {
    node *capture = syntax_node(p, NODE_CAPTURE, NULL);
    node *filtered = starts_with_filter ? syntax_filter(p, capture) : capture;
    while (syntax_accepts(p, "|"))
        filtered = syntax_filter(p, filtered);
    capture->body = parse_body(p);
    syntax_expect(p, ending);
    return syntax_node(p, NODE_SCOPE, filtered);
}

static node *parse_set(syntax_parser *p) {
    node *set = syntax_node(p, NODE_SET, NULL);
    set->operand = syntax_tuple(p, parse_target_or_attribute);
    set->subject = syntax_accepts(p, "=") ? syntax_tuple(p, syntax_expression)
                                          : parse_filtered_block(p, false, "endset");
    return set;
}

static node *parse_filter(syntax_parser *p) {
    return syntax_node(p, NODE_PRINT, parse_filtered_block(p, true, "endfilter"));
}

/* What follows an opening parenthesis. */
static node *parse_parameters(syntax_parser *p) {
    node *parameters = NULL;
    bool past_required = false;
    for (node **end = &parameters; syntax_continues(p, ")", !parameters);) {
        node *parameter = target_named(p, syntax_take_name(p));
        if (syntax_accepts(p, "="))
            parameter->subject = syntax_expression(p);
        else if (past_required)
            run_fail(p->r, "'%.*s' needs a default, like the parameters before it",
                     SPELLED(parameter->constant));
        past_required = parameter->subject;
        end = syntax_append(end, parameter);
    }
    return parameters;
}

/* A body that Jinja makes a function of, so that no loop around it can be left from inside. */
static node *parse_function_body(syntax_parser *p, node *parameters, const char *ending) {
    bool in_loop = p->in_loop;
    p->in_loop = false;
    node *scope = scope_of(p, parameters, parse_body(p));
    p->in_loop = in_loop;
    syntax_expect(p, ending);
    return scope;
}

static node *parse_macro_body(syntax_parser *p, value name, node *parameters, const char *ending) {
    node *macro = syntax_node(p, NODE_MACRO, NULL);
    syntax_parser before = *p;
    macro->constant = name;
    macro->body = parse_function_body(p, parameters, ending);
    for (implicit_name which = IMPLICIT_CALLER; which < IMPLICITS; which++)
        add_implicit(p, &before, macro->body, which);
    return macro;
}

static node *parse_macro(syntax_parser *p) {
    node *set = syntax_node(p, NODE_SET, NULL);
    set->operand = target_named(p, syntax_take_name(p));
    syntax_expect(p, "(");
    set->subject = parse_macro_body(p, set->operand->constant, parse_parameters(p), "endmacro");
    return set;
}

/* The block becomes a macro, passed to the call as `caller`. */
static node *parse_call(syntax_parser *p) {
    node *parameters = syntax_accepts(p, "(") ? parse_parameters(p) : NULL;
    node *call = syntax_expression(p);
    if (call->kind != NODE_CALL)
        run_fail(p->r, "'call' needs a call");
    value name = syntax_implicit_name(IMPLICIT_CALLER);
    node *caller = syntax_node(p, NODE_KEYWORD, parse_macro_body(p, name, parameters, "endcall"));
    caller->constant = name;
    caller->next = call->items;
    call->items = caller;
    return syntax_node(p, NODE_PRINT, call);
}

static node *parse_with(syntax_parser *p) {
    node *with = syntax_node(p, NODE_WITH, NULL), *targets = NULL;
    for (node **target_end = &targets, **value_end = &with->items; !syntax_sees(p, "%}");) {
        if (targets)
            syntax_expect(p, ",");
        target_end = syntax_append(target_end, syntax_tuple(p, parse_target));
        syntax_expect(p, "=");
        value_end = syntax_append(value_end, syntax_expression(p));
    }
    with->body = scope_of(p, targets, parse_body(p));
    syntax_expect(p, "endwith");
    return with;
}

/* It marks the assistant's words for training, and prints them unchanged. */
static node *parse_generation(syntax_parser *p) {
    node *with = syntax_node(p, NODE_WITH, NULL);
    with->body = parse_function_body(p, NULL, "endgeneration");
    return with;
}

static node *parse_statement(syntax_parser *p) {
    static const struct {
        const char *name;
        node *(*parse)(syntax_parser *p);
    } statements[] = {{"if", parse_if},     {"for", parse_for},
                      {"set", parse_set},   {"macro", parse_macro},
                      {"call", parse_call}, {"filter", parse_filter},
                      {"with", parse_with}, {"generation", parse_generation}};
    value name = syntax_take_name(p);
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        if (text_is(name, statements[i].name))
            return statements[i].parse(p);
    if (!text_is(name, "break") && !text_is(name, "continue"))
        run_fail(p->r, "'%.*s' is not a statement that chat templates can use", SPELLED(name));
    if (!p->in_loop)
        run_fail(p->r, "'%.*s' is outside a loop", SPELLED(name));
    return syntax_node(p, text_is(name, "break") ? NODE_BREAK : NODE_CONTINUE, NULL);
}

static bool sees_end_of_body(const syntax_parser *p) {
    return syntax_sees(p, "elif") || syntax_sees(p, "else") ||
           (p->current->kind == LEXEME_NAME && text_starts_with(p->r, p->current->content, TEXT("end")));
}

/* Stops at the end of the template, or at the name in a tag that ends a body. */
static node *parse_statements(syntax_parser *p) {
    run_enter(p->r);
    node *first = NULL;
    for (node **end = &first; p->current->kind != LEXEME_END;) {
        if (syntax_accepts(p, "{{")) {
            end = syntax_append(end, syntax_node(p, NODE_PRINT, syntax_tuple(p, syntax_expression)));
            syntax_expect(p, "}}");
        } else if (syntax_accepts(p, "{%")) {
            if (sees_end_of_body(p))
                break;
            end = syntax_append(end, parse_statement(p));
            syntax_expect(p, "%}");
        } else {
            value text = syntax_take(p);
            node *data = syntax_node(p, NODE_CONSTANT, NULL);
            data->constant = text;
            end = syntax_append(end, syntax_node(p, NODE_PRINT, data));
        }
    }
    run_leave(p->r);
    return first;
}

node *jinja_parse(run *r, const char *source, size_t length) {
    syntax_parser p = {.r = r, .current = jinja_lex(r, source, length)};
    node *root = scope_of(&p, NULL, parse_statements(&p));
    if (p.current->kind != LEXEME_END)
        syntax_reject(&p, "a statement");
    return root;
}
