/* What a matcher must know of a grammar beforehand. Each pass is linear and uses no recursion. */
#include "text/grammar/grammar.h"

#include <stdlib.h>

/* Facts flow from a rule to the elements that use it. */
typedef struct {
    element *elements;
    alternative *alternatives;
    grammar_rule *rules;
    uint32_t alternative_count, rule_count;
    uint32_t *first_use;        /* by rule */
    uint32_t *next_use, *owner; /* by element; the owner is an alternative */
    uint32_t *waiting;          /* by alternative or by rule: uses that are not settled yet */
    uint32_t *settled;          /* rules, in the order found */
    uint32_t settled_count;
    uint32_t *is_settled;
} flow;

static bool flow_open(flow *f, sluice_grammar *g, sluice_error *err) {
    size_t elements = COUNT_IN(element, g->elements), rules = COUNT_IN(grammar_rule, g->rules);
    size_t alternatives = COUNT_IN(alternative, g->alternatives);
    uint32_t *memory = allocate(4 * rules + 2 * elements + alternatives, sizeof *memory, err);
    if (!memory)
        return false;
    *f = (flow){.elements = ITEMS_OF(element, g->elements),
                .alternatives = ITEMS_OF(alternative, g->alternatives),
                .rules = ITEMS_OF(grammar_rule, g->rules),
                .alternative_count = alternatives,
                .rule_count = rules,
                .first_use = memory,
                .settled = memory + rules,
                .is_settled = memory + 2 * rules,
                .next_use = memory + 3 * rules,
                .owner = memory + 3 * rules + elements,
                .waiting = memory + 3 * rules + 2 * elements};
    return true;
}

static void add_use(flow *f, uint32_t at, uint32_t owner) {
    uint32_t *first = &f->first_use[f->elements[at].value];
    f->owner[at] = owner;
    f->next_use[at] = *first;
    *first = at;
}

static void settle(flow *f, uint32_t rule) {
    if (!f->is_settled[rule])
        f->settled[f->settled_count++] = rule;
    f->is_settled[rule] = true;
}

/* Settles the rules that match some text or, with `only_empty`, the empty one. */
static void find_matching(flow *f, bool only_empty) {
    for (uint32_t a = 1; a < f->alternative_count; a++) {
        for (uint32_t at = f->alternatives[a].start; f->elements[at].kind != ELEMENT_END; at++) {
            const element *e = &f->elements[at];
            if (e->min && e->kind == ELEMENT_RULE)
                add_use(f, at, a);
            f->waiting[a] += e->min && (e->kind == ELEMENT_RULE || only_empty);
        }
        if (!f->waiting[a])
            settle(f, f->alternatives[a].rule);
    }
    for (uint32_t i = 0; i < f->settled_count; i++)
        for (uint32_t at = f->first_use[f->settled[i]]; at; at = f->next_use[at])
            if (!--f->waiting[f->owner[at]])
                settle(f, f->alternatives[f->owner[at]].rule);
}

bool grammar_prune(sluice_grammar *grammar, sluice_error *err) {
    flow f;
    if (!flow_open(&f, grammar, err))
        return false;
    find_matching(&f, false);
    for (uint32_t rule = 1; rule < f.rule_count; rule++)
        for (uint32_t *link = &f.rules[rule].first; *link;) {
            if (f.waiting[*link])
                *link = f.alternatives[*link].next;
            else
                link = &f.alternatives[*link].next;
        }
    free(f.first_use);
    return true;
}

static bool relax_empty(sluice_grammar *grammar, sluice_error *err) {
    flow f;
    if (!flow_open(&f, grammar, err))
        return false;
    find_matching(&f, true);
    for (uint32_t at = 0; at < COUNT_IN(element, grammar->elements); at++)
        if (f.elements[at].kind == ELEMENT_RULE && f.is_settled[f.elements[at].value])
            f.elements[at].min = 0;
    free(f.first_use);
    return true;
}

static void link_beginnings(flow *f, uint32_t rule) {
    for (uint32_t a = f->rules[rule].first; a; a = f->alternatives[a].next)
        for (uint32_t at = f->alternatives[a].start; f->elements[at].kind != ELEMENT_END; at++) {
            if (f->elements[at].kind == ELEMENT_RULE) {
                add_use(f, at, a);
                f->waiting[rule]++;
            }
            if (f->elements[at].min)
                break;
        }
}

/* Every unsettled rule begins with another, so following them long enough ends up on a cycle. */
static uint32_t find_cycle(flow *f) {
    uint32_t *callee = f->waiting, rule = 0;
    for (uint32_t used = 1; used < f->rule_count; used++)
        for (uint32_t at = f->is_settled[used] ? 0 : f->first_use[used]; at; at = f->next_use[at]) {
            rule = f->alternatives[f->owner[at]].rule;
            callee[rule] = used;
        }
    for (uint32_t i = 0; rule && i < f->rule_count; i++)
        rule = callee[rule];
    /* A named rule is made before the groups within it. */
    uint32_t earliest = rule;
    for (uint32_t other = callee[rule]; other != rule; other = callee[other])
        earliest = MIN(earliest, other);
    return earliest;
}

bool grammar_rank(sluice_grammar *grammar, uint32_t *recursive, sluice_error *err) {
    flow f;
    if (!relax_empty(grammar, err) || !flow_open(&f, grammar, err))
        return false;
    for (uint32_t rule = 0; rule < f.rule_count; rule++) {
        link_beginnings(&f, rule);
        if (!f.waiting[rule])
            settle(&f, rule);
    }
    for (uint32_t i = 0; i < f.settled_count; i++) {
        f.rules[f.settled[i]].rank = i;
        for (uint32_t at = f.first_use[f.settled[i]]; at; at = f.next_use[at]) {
            uint32_t caller = f.alternatives[f.owner[at]].rule;
            if (!--f.waiting[caller])
                settle(&f, caller);
        }
    }
    *recursive = find_cycle(&f);
    free(f.first_use);
    return true;
}
