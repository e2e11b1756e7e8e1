/* Binds each name to a slot, by Jinja's rules of scope.
 *
 * Setting a name anywhere in a scope gives that scope its own variable. It starts as a copy of the one it
 * hides, except that a name which is set unconditionally before any other mention starts undefined, even if
 * the caller passed it. An inner scope sees all of the outer one's variables, those set further down too, so
 * it is resolved only when the outer one is finished. */
#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

typedef struct scope_names {
    node *scope;
    uint32_t level; /* 0 holds the inputs */
    dict *names;    /* level << 32 | slot, for each name mentioned here */
    struct scope_names *outer, *next;
} scope_names;

typedef struct {
    run *r;
    dict *inputs;
    scope_names *current, *last; /* a queue */
} resolver;

static variable_place place_of(const resolver *s, value binding) {
    return (variable_place){s->current->level - (uint32_t)(binding.integer >> 32), (uint32_t)binding.integer};
}

static value visible_binding(const resolver *s, value name) {
    value binding = ABSENT;
    for (const scope_names *in = s->current; in && binding.kind == VALUE_ABSENT; in = in->outer) {
        run_spend(s->r, 1);
        binding = dict_get(s->r, in->names, name);
    }
    return binding;
}

static value input_binding(const resolver *s, value name) {
    value binding = or_default(dict_get(s->r, s->inputs, name), integer_value(s->inputs->count));
    dict_set(s->r, s->inputs, name, binding);
    return binding;
}

static void bind_name(const resolver *s, node *name) {
    value binding = visible_binding(s, name->constant);
    if (binding.kind == VALUE_ABSENT) {
        binding = input_binding(s, name->constant);
        dict_set(s->r, s->current->names, name->constant, binding);
    }
    name->place = place_of(s, binding);
}

static void declare(const resolver *s, node *target) {
    value binding = integer_value((int64_t)s->current->level << 32 | s->current->scope->scope.slots++);
    dict_set(s->r, s->current->names, target->constant, binding);
    target->place = place_of(s, binding);
}

static void bind_target(const resolver *s, node *target, bool is_conditional) {
    value hidden = visible_binding(s, target->constant);
    if (hidden.kind == VALUE_ABSENT && is_conditional)
        hidden = input_binding(s, target->constant);
    if (hidden.kind != VALUE_ABSENT && !place_of(s, hidden).hops) {
        target->place = place_of(s, hidden);
        return;
    }
    declare(s, target);
    if (hidden.kind == VALUE_ABSENT)
        return;
    inheritance *link = run_alloc(s->r, 1, sizeof *link);
    *link = (inheritance){target->place.slot, place_of(s, hidden), s->current->scope->scope.inherited};
    s->current->scope->scope.inherited = link;
}

static void enqueue(resolver *s, node *scope) {
    scope_names *added = run_alloc(s->r, 1, sizeof *added);
    *added = (scope_names){scope, s->current->level + 1, dict_new(s->r).dict, s->current, NULL};
    s->last = s->last->next = added;
}

static void visit(resolver *s, node *first, bool is_conditional);

static void visit_node(resolver *s, node *n, bool is_conditional) {
    s->r->line = n->line;
    if (n->kind == NODE_SCOPE) {
        enqueue(s, n);
        return;
    }
    if (n->kind == NODE_NAME)
        bind_name(s, n);
    if (n->kind == NODE_TARGET)
        bind_target(s, n, is_conditional);
    if (n->kind == NODE_FILTER || n->kind == NODE_TEST) {
        /* Templates guard filters that only some engines have, so in a branch the error waits. */
        bool is_test = n->kind == NODE_TEST;
        n->builtin =
            is_conditional ? filter_find(n->constant, is_test) : filter_expect(s->r, n->constant, is_test);
    }
    if (n->kind == NODE_FOR)
        n->only_searches = loop_only_searches(s->r, n);
    if (n->kind == NODE_MACRO || (n->kind == NODE_FOR && (n->is_recursive || n->operand)))
        for (scope_names *in = s->current; in->scope && !in->scope->scope.is_captured; in = in->outer)
            in->scope->scope.is_captured = true;
    node *children[] = {n->subject, n->operand, n->items, n->body, n->otherwise};
    for (size_t i = 0; i < COUNT_OF(children); i++)
        visit(s, children[i], is_conditional || n->kind == NODE_IF || n->kind == NODE_CONDITIONAL);
}

static void visit(resolver *s, node *first, bool is_conditional) {
    run_enter(s->r);
    for (node *n = first; n; n = n->next)
        visit_node(s, n, is_conditional);
    run_leave(s->r);
}

/* The parser has bounded the depth. */
static void declare_all(const resolver *s, node *targets) {
    for (node *target = targets; target; target = target->next) {
        if (target->kind == NODE_TUPLE)
            declare_all(s, target->items);
        else
            declare(s, target);
    }
}

value jinja_resolve(run *r, node *root) {
    value inputs = dict_new(r);
    scope_names outermost = {.names = dict_new(r).dict};
    resolver s = {r, inputs.dict, &outermost, &outermost};
    enqueue(&s, root);
    for (s.current = outermost.next; s.current; s.current = s.current->next) {
        node *scope = s.current->scope;
        declare_all(&s, scope->items);
        declare_all(&s, scope->operand);
        for (node *parameter = scope->items; parameter; parameter = parameter->next)
            visit(&s, parameter->subject, false);
        visit(&s, scope->subject, false);
        visit(&s, scope->body, false);
    }
    return inputs;
}
