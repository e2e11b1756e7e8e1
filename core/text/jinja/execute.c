/* Runs statements. */
#include "text/jinja/evaluate.h"

#include <string.h>

frame *frame_open(run *r, const node *scope, frame *outer) {
    size_t bytes = sizeof(frame) + scope->scope.slots * sizeof(value);
    frame *f = scope->scope.is_captured ? run_alloc(r, 1, bytes) : run_scratch(r, bytes);
    f->outer = outer;
    frame_reset(r, f, scope);
    return f;
}

void frame_reset(run *r, frame *f, const node *scope) {
    run_spend(r, 1 + scope->scope.slots / 4);
    f->jump = 0;
    memset(f->slots, 0, scope->scope.slots * sizeof(value));
    for (const inheritance *link = scope->scope.inherited; link; link = link->next) {
        run_spend(r, 1 + link->source.hops / 8);
        f->slots[link->slot] = *frame_slot(f, link->source);
    }
}

void namespace_set(run *r, value space, value name, value v) {
    if (space.kind != VALUE_NAMESPACE)
        value_reject(r, space, "a namespace to set an attribute of");
    if (name.kind == VALUE_TEXT && name.length && name.bytes[0] == '_')
        run_fail(r, "the attribute '%.*s' of a namespace cannot start with an underscore", SPELLED(name));
    dict_set(r, space.dict, name, v);
}

static void assign_each(run *r, frame *f, const node *targets, value iterable) {
    size_t count = 0, index = 0;
    for (const node *target = targets; target; target = target->next)
        count++;
    value items = list_unpacked(r, iterable, count);
    for (const node *target = targets; target; target = target->next)
        jinja_assign(r, f, target, item_at(items, index++));
}

void jinja_assign(run *r, frame *f, const node *target, value v) {
    run_enter(r);
    if (target->kind == NODE_TARGET)
        f->slots[target->place.slot] = v;
    else if (target->kind == NODE_ATTRIBUTE)
        namespace_set(r, jinja_evaluate(r, f, target->subject), target->constant, v);
    else
        assign_each(r, f, target->items, v);
    run_leave(r);
}

void jinja_execute_scope(run *r, frame *outer, const node *scope, const node *values, value *out) {
    size_t mark = r->scratch_used;
    frame *f = frame_open(r, scope, outer);
    for (const node *target = scope->items; values; target = target->next, values = values->next)
        jinja_assign(r, f, target, jinja_evaluate(r, outer, values));
    jinja_execute(r, f, scope->body, out);
    outer->jump = f->jump;
    r->scratch_used = mark;
}

static void execute_statement(run *r, frame *f, const node *statement, value *out) {
    if (statement->kind == NODE_FOR) {
        loop_execute(r, f, statement, out);
    } else if (statement->kind == NODE_WITH) {
        jinja_execute_scope(r, f, statement->body, statement->items, out);
    } else if (statement->kind == NODE_BREAK || statement->kind == NODE_CONTINUE) {
        f->jump = statement->kind;
    } else {
        value v = jinja_evaluate(r, f, statement->subject);
        if (f->jump) /* out of a set or filter block, whose text is dropped */
            return;
        if (statement->kind == NODE_PRINT)
            text_add(r, out, value_text(r, v));
        else if (statement->kind == NODE_SET)
            jinja_assign(r, f, statement->operand, v);
        else
            jinja_execute(r, f, value_is_true(v) ? statement->body : statement->otherwise, out);
    }
}

void jinja_execute(run *r, frame *f, const node *statements, value *out) {
    run_enter(r);
    for (const node *statement = statements; statement && !f->jump; statement = statement->next) {
        r->line = statement->line;
        execute_statement(r, f, statement, out);
    }
    run_leave(r);
}
