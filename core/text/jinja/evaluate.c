/* Evaluates expressions. */
#include "text/jinja/evaluate.h"

static value evaluate_name(run *r, frame *f, const node *name) {
    run_spend(r, name->place.hops / 8);
    const value *slot = frame_slot(f, name->place);
    return slot->kind == VALUE_ABSENT ? undefined_value(name->constant) : *slot;
}

static value evaluate_list(run *r, frame *f, const node *n) {
    size_t count = 0;
    for (const node *item = n->items; item; item = item->next)
        count++;
    value *items = run_alloc(r, count, sizeof *items), *end = items;
    for (const node *item = n->items; item; item = item->next)
        *end++ = jinja_evaluate(r, f, item);
    return with_kind(n->kind == NODE_LIST ? VALUE_LIST : VALUE_TUPLE, list_view(items, count));
}

static value evaluate_dict(run *r, frame *f, const node *n) {
    value made = dict_new(r);
    for (const node *item = n->items; item; item = item->next->next) {
        value key = jinja_evaluate(r, f, item);
        dict_set(r, made.dict, key, jinja_evaluate(r, f, item->next));
    }
    return made;
}

static value evaluate_attribute(run *r, frame *f, const node *n) {
    return value_attribute(r, jinja_evaluate(r, f, n->subject), n->constant);
}

static value evaluate_item(run *r, frame *f, const node *n) {
    value object = jinja_evaluate(r, f, n->subject);
    return value_item(r, object, jinja_evaluate(r, f, n->operand));
}

static value evaluate_slice(run *r, frame *f, const node *n) {
    value object = jinja_evaluate(r, f, n->subject);
    value start = jinja_evaluate(r, f, n->items);
    value stop = jinja_evaluate(r, f, n->items->next);
    return value_slice(r, object, start, stop, jinja_evaluate(r, f, n->items->next->next));
}

static value evaluate_sign(run *r, frame *f, const node *n) {
    value number = jinja_evaluate(r, f, n->subject);
    expect_number(r, number);
    return value_operate(r, OPERATOR_MULTIPLY, number, integer_value(n->operation == OPERATOR_ADD ? 1 : -1));
}

static value evaluate_not(run *r, frame *f, const node *n) {
    return boolean_value(!value_is_true(jinja_evaluate(r, f, n->subject)));
}

static value evaluate_logic(run *r, frame *f, const node *n) {
    value left = jinja_evaluate(r, f, n->subject);
    return value_is_true(left) == (n->kind == NODE_OR) ? left : jinja_evaluate(r, f, n->operand);
}

static value evaluate_binary(run *r, frame *f, const node *n) {
    value left = jinja_evaluate(r, f, n->subject);
    return value_operate(r, n->operation, left, jinja_evaluate(r, f, n->operand));
}

static value evaluate_comparison(run *r, frame *f, const node *n) {
    value left = jinja_evaluate(r, f, n->subject);
    for (const node *link = n->items; link; link = link->next) {
        value right = jinja_evaluate(r, f, link->operand);
        if (!value_operate(r, link->operation, left, right).integer)
            return boolean_value(false);
        left = right;
    }
    return boolean_value(true);
}

static value evaluate_conditional(run *r, frame *f, const node *n) {
    return jinja_evaluate(r, f, value_is_true(jinja_evaluate(r, f, n->subject)) ? n->operand : n->otherwise);
}

static value evaluate_capture(run *r, frame *f, const node *n) {
    value printed = EMPTY_TEXT;
    jinja_execute(r, f, n->body, &printed);
    return printed;
}

static value evaluate_scope(run *r, frame *f, const node *n) {
    size_t mark = r->scratch_used;
    frame *inner = frame_open(r, n, f);
    value result = jinja_evaluate(r, inner, n->subject);
    f->jump = inner->jump;
    r->scratch_used = mark;
    return result;
}

value jinja_evaluate(run *r, frame *f, const node *expression) {
    static value (*const evaluators[])(run * r, frame * f,
                                       const node *n) = {[NODE_NAME] = evaluate_name,
                                                         [NODE_LIST] = evaluate_list,
                                                         [NODE_TUPLE] = evaluate_list,
                                                         [NODE_DICT] = evaluate_dict,
                                                         [NODE_ATTRIBUTE] = evaluate_attribute,
                                                         [NODE_ITEM] = evaluate_item,
                                                         [NODE_SLICE] = evaluate_slice,
                                                         [NODE_CALL] = jinja_evaluate_call,
                                                         [NODE_FILTER] = jinja_evaluate_call,
                                                         [NODE_TEST] = jinja_evaluate_call,
                                                         [NODE_SIGN] = evaluate_sign,
                                                         [NODE_NOT] = evaluate_not,
                                                         [NODE_AND] = evaluate_logic,
                                                         [NODE_OR] = evaluate_logic,
                                                         [NODE_BINARY] = evaluate_binary,
                                                         [NODE_COMPARISON] = evaluate_comparison,
                                                         [NODE_CONDITIONAL] = evaluate_conditional,
                                                         [NODE_CAPTURE] = evaluate_capture,
                                                         [NODE_SCOPE] = evaluate_scope};
    run_spend(r, 1);
    if (expression->kind == NODE_CONSTANT)
        return expression->constant;
    if (expression->kind == NODE_MACRO)
        return (value){.kind = VALUE_MACRO, .macro = expression, .closure = f};
    uint32_t line = r->line;
    r->line = expression->line;
    run_enter(r);
    value result = evaluators[expression->kind](r, f, expression);
    run_leave(r);
    r->line = line;
    return result;
}
