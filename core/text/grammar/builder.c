/* Grammars are made and released here. */
#include "text/grammar/builder.h"

#include <stdlib.h>
#include <string.h>

sluice_grammar *grammar_hold(const sluice_grammar *grammar) {
    sluice_grammar *held = (sluice_grammar *)grammar;
    atomic_fetch_add(&held->holders, 1);
    return held;
}

void sluice_grammar_free(sluice_grammar *grammar) {
    if (!grammar || atomic_fetch_sub(&grammar->holders, 1) > 1)
        return;
    for (uint32_t i = 0; i < COUNT_IN(token_reference, grammar->references); i++)
        free(ITEMS_OF(token_reference, grammar->references)[i].spelling);
    buffer_free(&grammar->elements);
    buffer_free(&grammar->alternatives);
    buffer_free(&grammar->rules);
    buffer_free(&grammar->references);
    free(grammar);
}

bool builder_check(builder *b, bool ok) {
    b->failed |= !ok;
    return ok;
}

static bool append(builder *b, buffer *to, const void *items, size_t size) {
    return !b->failed && builder_check(b, size + to->size <= GRAMMAR_MAX_ELEMENTS * sizeof(element)
                                              ? buffer_append(to, items, size, b->err)
                                              : FAIL(b->err, "the grammar is over the limit of %d symbols",
                                                     GRAMMAR_MAX_ELEMENTS));
}

void builder_open(builder *b, sluice_error *err) {
    *b = (builder){.grammar = allocate(1, sizeof *b->grammar, err), .err = err};
    if (!builder_check(b, b->grammar))
        return;
    atomic_init(&b->grammar->holders, 1);
    const element opening[] = {{.kind = ELEMENT_ACCEPT}, NOTHING, {.kind = ELEMENT_ACCEPT}};
    append(b, &b->grammar->elements, opening, sizeof opening);
    append(b, &b->grammar->alternatives, &(alternative){0}, sizeof(alternative));
    new_rule(b);
}

sluice_grammar *builder_finish(builder *b, element root, uint32_t *recursive) {
    buffer_free(&b->stack);
    *recursive = 0;
    if (!b->failed) {
        ITEMS_OF(element, b->grammar->elements)[START_ELEMENT] = root;
        if (grammar_rank(b->grammar, recursive, b->err) && !*recursive)
            return b->grammar;
    }
    sluice_grammar_free(b->grammar);
    return NULL;
}

sluice_grammar *builder_finish_pruned(builder *b, element root) {
    if (!b->failed)
        builder_check(b, grammar_prune(b->grammar, b->err));
    uint32_t recursive;
    sluice_grammar *grammar = builder_finish(b, root, &recursive);
    if (recursive)
        error_set(b->err, "the schema is defined by nothing but itself");
    return grammar;
}

element new_rule(builder *b) {
    element rule = NOTHING;
    if (!b->failed && append(b, &b->grammar->rules, &(grammar_rule){0}, sizeof(grammar_rule)))
        rule.value = COUNT_IN(grammar_rule, b->grammar->rules) - 1;
    return rule;
}

void add_alternative(builder *b, element rule, const element *elements, size_t count) {
    if (b->failed)
        return;
    sluice_grammar *g = b->grammar;
    uint32_t *first = &ITEMS_OF(grammar_rule, g->rules)[rule.value].first;
    alternative added = {COUNT_IN(element, g->elements), rule.value, *first};
    *first = COUNT_IN(alternative, g->alternatives);
    append(b, &g->alternatives, &added, sizeof added);
    append(b, &g->elements, elements, count * sizeof *elements);
    append(b, &g->elements, &(element){.kind = ELEMENT_END}, sizeof(element));
}

element sequence_of(builder *b, const element *elements, size_t count) {
    element rule = new_rule(b);
    add_alternative(b, rule, elements, count);
    return rule;
}

element choice_of(builder *b, const element *elements, size_t count) {
    element rule = new_rule(b);
    for (size_t i = 0; i < count; i++)
        add_alternative(b, rule, &elements[i], 1);
    return rule;
}

void push_element(builder *b, element e) {
    append(b, &b->stack, &e, sizeof e);
}

void pop_alternative(builder *b, element rule, size_t mark) {
    size_t count = (b->stack.size - mark) / sizeof(element);
    add_alternative(b, rule, count ? (const element *)(b->stack.data + mark) : NULL, count);
    b->stack.size = mark;
}

element repeated(builder *b, element e, uint32_t min, uint32_t max) {
    if (min > max)
        return NOTHING;
    if (e.min != 1 || e.max != 1)
        e = SEQUENCE(b, e);
    e.min = min;
    e.max = max;
    return e;
}

element optional(builder *b, element e) {
    return repeated(b, e, 0, 1);
}

element byte_range(uint8_t low, uint8_t high) {
    return (element){.kind = ELEMENT_BYTE, .low = low, .high = high, .min = 1, .max = 1};
}

element literal_bytes(builder *b, const char *bytes, size_t length) {
    if (length == 1)
        return byte_range(*bytes, *bytes);
    element rule = new_rule(b);
    size_t mark = b->stack.size;
    for (size_t i = 0; i < length; i++)
        push_element(b, byte_range(bytes[i], bytes[i]));
    pop_alternative(b, rule, mark);
    return rule;
}

element literal(builder *b, const char *text) {
    return literal_bytes(b, text, strlen(text));
}

element byte_among(builder *b, const char *bytes) {
    element rule = new_rule(b);
    for (; *bytes; bytes++)
        ALTERNATIVE(b, rule, byte_range(*bytes, *bytes));
    return rule;
}

element token_element(builder *b, const char *spelling, size_t length, int32_t token) {
    if (b->failed)
        return NOTHING;
    token_reference reference = {spelling ? strndup(spelling, length) : NULL, token};
    builder_check(b, !spelling || reference.spelling || FAIL_MEMORY(b->err));
    uint32_t index = COUNT_IN(token_reference, b->grammar->references);
    if (!append(b, &b->grammar->references, &reference, sizeof reference))
        free(reference.spelling);
    return (element){.kind = ELEMENT_TOKEN, .value = index, .min = 1, .max = 1};
}
