/* Loops that only look for an item:
 *
 *     {% for later in messages[loop.index:] %}{% if TEST %}{% set ns.found = true %}{% endif %}{% endfor %}
 *
 * gpt-oss's template runs one for every tool call, which takes quadratic time. If the test reads nothing but
 * the item, and the items cannot change, then one search answers for every tail of the list. */
#include "text/jinja/evaluate.h"

#include <string.h>

struct search {
    const node *loop;
    const value *begin, *end;
    const value *last_found; /* or NULL */
};

static bool reads_only(run *r, const node *expressions, value name) {
    run_enter(r);
    bool is_pure = true;
    for (const node *n = expressions; is_pure && n; n = n->next) {
        bool calls = n->kind == NODE_CALL || n->kind == NODE_FILTER || n->kind > NODE_CONDITIONAL;
        is_pure = !calls && (n->kind != NODE_NAME || values_equal(r, n->constant, name));
        const node *children[] = {n->subject, n->operand, n->items, n->otherwise};
        for (size_t i = 0; is_pure && i < COUNT_OF(children); i++)
            is_pure = reads_only(r, children[i], name);
    }
    run_leave(r);
    return is_pure;
}

static bool is_lone(const node *statement, node_kind kind) {
    return statement && statement->kind == kind && !statement->next && !statement->otherwise;
}

bool loop_only_searches(run *r, const node *loop) {
    const node *target = loop->body->items, *branch = loop->body->body;
    if (loop->operand || loop->otherwise || target->kind != NODE_TARGET || !is_lone(branch, NODE_IF))
        return false;
    const node *set = branch->body;
    return is_lone(set, NODE_SET) && set->operand->kind == NODE_ATTRIBUTE &&
           set->subject->kind == NODE_CONSTANT && reads_only(r, branch->subject, target->constant);
}

/* False if an item could change. */
static bool look_through(run *r, frame *outer, struct search *s) {
    const node *scope = s->loop->body;
    size_t mark = r->scratch_used;
    frame *f = frame_open(r, scope, outer);
    const value *item = s->begin;
    for (; item < s->end && item->kind == VALUE_DICT && item->dict->is_input; item++) {
        jinja_assign(r, f, scope->items, *item);
        if (value_is_true(jinja_evaluate(r, f, scope->body->subject)))
            s->last_found = item;
    }
    r->scratch_used = mark;
    return item == s->end;
}

value loop_search(run *r, frame *f, const node *loop, value items) {
    if (!is_array(items) || items.is_reversed || !items.length)
        return items;
    const struct search *known = r->last_search;
    struct search wanted = {loop, items.items, items.items + items.length, NULL};
    if (!known || known->loop != loop || known->end != wanted.end || known->begin > wanted.begin) {
        if (!look_through(r, f, &wanted))
            return items;
        r->last_search = r->last_search ? r->last_search : run_alloc(r, 1, sizeof wanted);
        known = memcpy(r->last_search, &wanted, sizeof wanted);
    }
    return list_view(known->last_found, known->last_found && known->last_found >= wanted.begin);
}
