/* Running a compiled template. */
#ifndef SLUICE_TEXT_JINJA_EVALUATE_H
#define SLUICE_TEXT_JINJA_EVALUATE_H

#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

/* The variables of one scope. */
typedef struct frame {
    struct frame *outer;
    /* NODE_BREAK or NODE_CONTINUE while one is on its way from this scope to its loop; otherwise 0. */
    node_kind jump;
    value slots[];
} frame;

static inline value *frame_slot(frame *f, variable_place place) {
    for (uint32_t hops = place.hops; hops; hops--)
        f = f->outer;
    return &f->slots[place.slot];
}

/* execute.c: statements. */

/* A frame in scratch memory, unless the scope is captured. */
frame *frame_open(run *r, const node *scope, frame *outer);
/* Puts the variables back as they are at the start of the scope. */
void frame_reset(run *r, frame *f, const node *scope);
void jinja_assign(run *r, frame *f, const node *target, value v);
/* Runs a list of statements, and adds what they print to *out. */
void jinja_execute(run *r, frame *f, const node *statements, value *out);
/* Runs the body of a scope whose targets take the `values`, expressions of the outer scope. */
void jinja_execute_scope(run *r, frame *outer, const node *scope, const node *values, value *out);
void namespace_set(run *r, value space, value name, value v);

/* evaluate.c: expressions. */

value jinja_evaluate(run *r, frame *f, const node *expression);

/* call.c: calls of any kind, filters and tests included. */

value jinja_evaluate_call(run *r, frame *f, const node *call);

/* loop.c */

typedef struct loop loop_state;

void loop_execute(run *r, frame *f, const node *statement, value *out);
/* What loop(items) prints. */
value loop_recurse(run *r, const loop_state *parent, value items);
size_t loop_length(run *r, loop_state *loop);
/* ABSENT if there is no such attribute. */
value loop_attribute(run *r, loop_state *loop, value name);
extern const builtin loop_methods[];

/* search_loop.c */

/* Fewer items, on which a loop that only searches has the same effect. */
value loop_search(run *r, frame *f, const node *loop, value items);

#endif
