/* For loops and their `loop` variable. Items are fetched, and tested by the loop's filter, only when they are
 * needed: the filter may depend on what the body does to a namespace. */
#include "text/jinja/evaluate.h"

struct loop {
    const node *statement;
    frame *outer;
    const node *filter; /* NULL once `rest` holds only items that passed */
    iterator rest;
    value previous, current, ahead; /* ABSENT where there is none, or none fetched */
    value last_changed;
    size_t index; /* from 1 */
    size_t depth; /* from 0 */
};

static bool passes_filter(run *r, const loop_state *loop, value item) {
    const node *filter = loop->filter;
    size_t mark = r->scratch_used;
    frame *f = frame_open(r, filter, loop->outer);
    jinja_assign(r, f, filter->items, item);
    bool passes = value_is_true(jinja_evaluate(r, f, filter->subject));
    r->scratch_used = mark;
    return passes;
}

static value fetch(run *r, loop_state *loop) {
    for (value item; iterator_next(r, &loop->rest, &item);)
        if (!loop->filter || passes_filter(r, loop, item))
            return item;
    return ABSENT;
}

static value peek(run *r, loop_state *loop) {
    if (loop->ahead.kind == VALUE_ABSENT)
        loop->ahead = fetch(r, loop);
    return loop->ahead;
}

size_t loop_length(run *r, loop_state *loop) {
    if (loop->filter || !is_collection(loop->rest.source)) {
        value remaining = EMPTY_LIST;
        for (value item; (item = fetch(r, loop)).kind != VALUE_ABSENT;)
            list_add(r, &remaining, item);
        loop->rest = iterator_of(r, remaining);
        loop->filter = NULL;
    }
    return loop->index + (loop->ahead.kind != VALUE_ABSENT) + item_count(loop->rest.source) -
           loop->rest.position;
}

static void run_loop(run *r, frame *outer, const node *statement, value items, size_t depth, value *out) {
    const node *scope = statement->body, *variable = scope->operand;
    size_t mark = r->scratch_used;
    loop_state *loop = variable ? run_alloc(r, 1, sizeof *loop) : run_scratch(r, sizeof *loop);
    *loop = (loop_state){statement, outer, statement->operand, iterator_of(r, items), .depth = depth};
    frame *f = frame_open(r, scope, outer);
    bool completed_once = false; /* Jinja runs `else` unless the body once came to its end */
    while (f->jump != NODE_BREAK && peek(r, loop).kind != VALUE_ABSENT) {
        loop->previous = loop->current;
        loop->current = loop->ahead;
        loop->ahead = ABSENT;
        loop->index++;
        r->line = statement->line;
        frame_reset(r, f, scope);
        jinja_assign(r, f, scope->items, loop->current);
        if (variable)
            f->slots[variable->place.slot] = (value){.kind = VALUE_LOOP, .loop = loop};
        jinja_execute(r, f, scope->body, out);
        completed_once |= !f->jump;
    }
    r->scratch_used = mark;
    if (!completed_once && statement->otherwise)
        jinja_execute_scope(r, outer, statement->otherwise, NULL, out);
}

void loop_execute(run *r, frame *f, const node *statement, value *out) {
    value items = jinja_evaluate(r, f, statement->subject);
    run_loop(r, f, statement, statement->only_searches ? loop_search(r, f, statement, items) : items, 0, out);
}

value loop_recurse(run *r, const loop_state *parent, value items) {
    if (!parent->statement->is_recursive)
        run_fail(r, "only a loop marked 'recursive' can be called");
    value printed = EMPTY_TEXT;
    run_loop(r, parent->outer, parent->statement, items, parent->depth + 1, &printed);
    return printed;
}

value loop_attribute(run *r, loop_state *loop, value name) {
    if (text_is(name, "index") || text_is(name, "index0"))
        return integer_value((int64_t)loop->index - text_is(name, "index0"));
    if (text_is(name, "first"))
        return boolean_value(loop->index == 1);
    if (text_is(name, "last"))
        return boolean_value(peek(r, loop).kind == VALUE_ABSENT);
    if (text_is(name, "previtem"))
        return loop->previous;
    if (text_is(name, "nextitem"))
        return peek(r, loop);
    if (text_is(name, "length"))
        return integer_value((int64_t)loop_length(r, loop));
    if (text_is(name, "revindex") || text_is(name, "revindex0"))
        return integer_value((int64_t)(loop_length(r, loop) - loop->index) + text_is(name, "revindex"));
    if (text_is(name, "depth") || text_is(name, "depth0"))
        return integer_value((int64_t)loop->depth + text_is(name, "depth"));
    return ABSENT;
}

static value method_cycle(run *r, const builtin_call *c) {
    value choices = c->all.positional;
    if (!choices.length)
        run_fail(r, "cycle needs something to cycle through");
    return item_at(choices, (c->self.loop->index - 1) % choices.length);
}

static value method_changed(run *r, const builtin_call *c) {
    bool changed = !values_equal(r, c->self.loop->last_changed, c->all.positional);
    if (changed)
        c->self.loop->last_changed = arguments_kept(r, c->all).positional;
    return boolean_value(changed);
}

const builtin loop_methods[] = {{"cycle", method_cycle, "*", 0}, {"changed", method_changed, "*", 0}, {0}};
