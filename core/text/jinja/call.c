/* Calls: evaluating arguments, and handing them to a macro, a loop or a built-in function. */
#include "text/jinja/evaluate.h"

static void spread_keywords(run *r, call_arguments *given, value named) {
    if (named.kind != VALUE_DICT)
        value_reject(r, named, "a dict after **");
    run_spend(r, item_count(named));
    for (size_t i = 0; i < item_count(named); i++)
        expect_text(r, item_at(named, i));
    given->keywords =
        value_concatenate(r, given->keywords, list_view(named.dict->entries, 2 * item_count(named)));
}

static call_arguments evaluate_arguments(run *r, frame *f, const node *first) {
    size_t count = 0, plain = 0, named = 0;
    for (const node *argument = first; argument; argument = argument->next)
        count++;
    value *positional = run_scratch(r, 3 * count * sizeof(value)), *keywords = positional + count;
    for (const node *argument = first; argument; argument = argument->next) {
        if (argument->kind == NODE_KEYWORD) {
            keywords[named++] = argument->constant;
            keywords[named++] = jinja_evaluate(r, f, argument->subject);
        } else if (argument->kind < NODE_KEYWORD) {
            positional[plain++] = jinja_evaluate(r, f, argument);
        }
    }
    call_arguments given = {list_view(positional, plain), list_view(keywords, named)};
    for (const node *argument = first; argument; argument = argument->next) {
        if (argument->kind == NODE_SPREAD)
            given.positional =
                value_concatenate(r, given.positional, list_of(r, jinja_evaluate(r, f, argument->subject)));
        else if (argument->kind == NODE_SPREAD_KEYWORDS)
            spread_keywords(r, &given, jinja_evaluate(r, f, argument->subject));
    }
    return given;
}

static value *slot_named(run *r, frame *f, const node *targets, value name) {
    for (const node *target = targets; target; target = target->next)
        if (values_equal(r, target->constant, name))
            return &f->slots[target->place.slot];
    return NULL;
}

static void pass_positional(run *r, frame *f, const node *macro, value given) {
    size_t used = 0;
    for (const node *parameter = macro->body->items; parameter && used < given.length;
         parameter = parameter->next)
        f->slots[parameter->place.slot] = item_at(given, used++);
    value *varargs = slot_named(r, f, macro->body->operand, TEXT("varargs"));
    if (varargs)
        *varargs = value_extend(r, with_kind(VALUE_TUPLE, EMPTY_LIST), list_part(given, used, given.length));
    else if (used < given.length)
        run_fail(r, "too many arguments for '%.*s'", SPELLED(macro->constant));
}

static void pass_keywords(run *r, frame *f, const node *macro, value given) {
    value *kwargs = slot_named(r, f, macro->body->operand, TEXT("kwargs"));
    if (kwargs)
        *kwargs = dict_new(r);
    for (size_t i = 0; i < given.length; i += 2) {
        value name = item_at(given, i);
        value *slot = slot_named(r, f, macro->body->items, name);
        if (!slot && text_is(name, "caller"))
            slot = slot_named(r, f, macro->body->operand, name);
        if (slot && slot->kind == VALUE_ABSENT)
            *slot = item_at(given, i + 1);
        else if (kwargs)
            dict_set(r, kwargs->dict, name, item_at(given, i + 1));
        else
            run_fail(r, "unexpected argument '%.*s' for '%.*s'", SPELLED(name), SPELLED(macro->constant));
    }
}

static value call_macro(run *r, value callee, call_arguments given) {
    const node *scope = callee.macro->body;
    frame *f = frame_open(r, scope, callee.closure);
    pass_positional(r, f, callee.macro, given.positional);
    pass_keywords(r, f, callee.macro, given.keywords);
    for (const node *parameter = scope->items; parameter; parameter = parameter->next)
        if (parameter->subject && f->slots[parameter->place.slot].kind == VALUE_ABSENT)
            jinja_assign(r, f, parameter, jinja_evaluate(r, f, parameter->subject));
    value printed = EMPTY_TEXT;
    jinja_execute(r, f, scope->body, &printed);
    return printed;
}

static value call_value(run *r, value callee, call_arguments given) {
    if (callee.kind == VALUE_MACRO)
        return call_macro(r, callee, given);
    if (callee.kind == VALUE_LOOP)
        return loop_recurse(r, callee.loop, item_at(list_unpacked(r, given.positional, 1), 0));
    if (callee.kind != VALUE_FUNCTION)
        value_reject(r, callee, "something to call");
    return builtin_apply(r, callee.function, callee.self ? *callee.self : ABSENT, given);
}

/* What to call. The object of a filter, test or method goes to *self, which spares an allocation. */
static value evaluate_callee(run *r, frame *f, const node *call, value *self) {
    const builtin *function = call->builtin;
    if (call->kind != NODE_CALL) {
        *self = jinja_evaluate(r, f, call->subject);
        function = function ? function : filter_expect(r, call->constant, call->kind == NODE_TEST);
    } else if (call->subject->kind == NODE_ATTRIBUTE) {
        *self = jinja_evaluate(r, f, call->subject->subject);
        function = method_find(*self, call->subject->constant);
        if (!function)
            return value_attribute(r, *self, call->subject->constant);
    } else {
        return jinja_evaluate(r, f, call->subject);
    }
    return (value){.kind = VALUE_FUNCTION, .function = function, .self = self};
}

value jinja_evaluate_call(run *r, frame *f, const node *call) {
    size_t mark = r->scratch_used;
    value self, callee = evaluate_callee(r, f, call, &self);
    value result = call_value(r, callee, evaluate_arguments(r, f, call->items));
    r->scratch_used = mark;
    return result;
}
