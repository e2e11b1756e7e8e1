/* A grammar as a finite automaton, of which only the states that are reached get built.
 *
 * A state is a set of items that wait for a byte or a token. As in Earley's parser, the callers of a rule
 * share one run through it, so ambiguity costs polynomial time and not exponential. */
#ifndef SLUICE_TEXT_GRAMMAR_AUTOMATON_H
#define SLUICE_TEXT_GRAMMAR_AUTOMATON_H

#include "text/grammar/item_sets.h"

enum { STATE_UNKNOWN, STATE_DEAD };

typedef struct {
    uint32_t set;
    bool is_complete, takes_tokens;
    uint32_t after_plain; /* for plain_step's use */
    uint64_t *mask;       /* for the matcher's use; freed with the state */
} state_facts;

typedef struct {
    const sluice_grammar *grammar;
    const element *elements;
    const int32_t *tokens; /* by token reference */
    item_store store;
    buffer states;      /* of state_facts */
    buffer transitions; /* for each state, the 256 that follow it */
    uint64_t steps;     /* since the caller last zeroed it; they are limited */

    /* For building one state. */
    buffer work, found, calls, callers;
    struct seen_item *seen;
    size_t seen_capacity;
    uint64_t round;
} automaton;

/* The calls that return a state fail with STATE_UNKNOWN. This one returns the first. */
uint32_t automaton_open(automaton *a, const sluice_grammar *grammar, const int32_t *tokens,
                        sluice_error *err);
void automaton_close(automaton *a);
uint32_t automaton_build_step(automaton *a, uint32_t state, uint8_t byte, sluice_error *err);
/* Where the token references in `state` lead, joined with the state that the token's bytes lead to. */
uint32_t automaton_token_step(automaton *a, uint32_t state, int32_t token, uint32_t by_bytes,
                              sluice_error *err);
/* Forgets all other states, and returns this one's new number. */
uint32_t automaton_keep(automaton *a, uint32_t state, sluice_error *err);
size_t automaton_bytes(const automaton *a);

static inline state_facts *facts_of(const automaton *a, uint32_t state) {
    return &ITEMS_OF(state_facts, a->states)[state];
}

static inline uint32_t automaton_step(automaton *a, uint32_t state, uint8_t byte, sluice_error *err) {
    uint32_t next = ITEMS_OF(uint32_t, a->transitions)[(size_t)state * 256 + byte];
    return next ? next : automaton_build_step(a, state, byte, err);
}

#endif
