#include "text/grammar/automaton.h"

#include <stdlib.h>
#include <string.h>

/* A step is about the work of placing one item. */
enum { MAX_STEPS = 4000000, STEPS_PER_STATE = 100, ITEMS_READ_PER_STEP = 16 };
#define MAX_STORED_BYTES (256 * MIB)

typedef struct seen_item {
    item key;
    uint64_t round;
} seen_item;

typedef struct {
    uint32_t rank, rule;
    item then;
} call;

static bool spend(automaton *a, size_t steps, sluice_error *err) {
    a->steps += steps;
    return (a->steps <= MAX_STEPS && a->store.items.size <= MAX_STORED_BYTES) ||
           FAIL(err,
                "the grammar can be read in too many ways here (over %d steps): make its alternatives begin "
                "differently",
                MAX_STEPS);
}

static seen_item *find_seen(const automaton *a, item key) {
    uint64_t hash = (((uint64_t)key.callers << 32 | key.at) + key.count * UINT64_C(0x2545f4914f6cdd1d)) *
                    UINT64_C(0x9e3779b97f4a7c15);
    for (size_t i = hash >> 40;; i++) {
        seen_item *slot = &a->seen[i & (a->seen_capacity - 1)];
        if (slot->round != a->round || !memcmp(&slot->key, &key, sizeof key))
            return slot;
    }
}

static bool grow_seen(automaton *a, sluice_error *err) {
    size_t capacity = MAX(2 * a->seen_capacity, 256);
    seen_item *seen = allocate(capacity, sizeof *seen, err);
    if (!seen)
        return false;
    free(a->seen);
    a->seen = seen;
    a->seen_capacity = capacity;
    for (uint32_t i = 0; i < COUNT_IN(item, a->work); i++) {
        item key = ITEMS_OF(item, a->work)[i];
        *find_seen(a, key) = (seen_item){key, a->round};
    }
    return true;
}

static bool add_work(automaton *a, item key, sluice_error *err) {
    if (!spend(a, 1, err) || (COUNT_IN(item, a->work) >= a->seen_capacity / 2 && !grow_seen(a, err)))
        return false;
    seen_item *slot = find_seen(a, key);
    if (slot->round == a->round)
        return true;
    *slot = (seen_item){key, a->round};
    return buffer_append(&a->work, &key, sizeof key, err);
}

/* The item after one more repeat. Counting stops once it no longer matters, so that states recur. */
static item advanced(const automaton *a, item i) {
    const element *e = &a->elements[i.at];
    if (i.count + 1 == e->max)
        return (item){i.at + 1, 0, i.callers};
    i.count += e->max != UNBOUNDED || i.count < e->min;
    return i;
}

/* Calls wait in a heap, highest rank first: a rule is entered only when all its callers are known. */
static bool push_call(automaton *a, uint32_t rule, item then, sluice_error *err) {
    call added = {ITEMS_OF(grammar_rule, a->grammar->rules)[rule].rank, rule, then};
    size_t i = COUNT_IN(call, a->calls);
    if (!buffer_extend(&a->calls, sizeof added, err))
        return false;
    call *heap = ITEMS_OF(call, a->calls);
    for (; i && heap[(i - 1) / 2].rank < added.rank; i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = added;
    return true;
}

static item pop_call(automaton *a) {
    a->calls.size -= sizeof(call);
    call *heap = ITEMS_OF(call, a->calls), top = heap[0];
    size_t count = COUNT_IN(call, a->calls), i = 0;
    for (size_t child; (child = 2 * i + 1) < count; i = child) {
        child += child + 1 < count && heap[child + 1].rank > heap[child].rank;
        if (heap[child].rank <= heap[count].rank)
            break;
        heap[i] = heap[child];
    }
    heap[i] = heap[count];
    return top.then;
}

/* A rule just entered need not return: if it can be empty, its element is optional and was skipped too. */
static bool expand(automaton *a, item i, bool just_entered, sluice_error *err) {
    const element *e = &a->elements[i.at];
    if (e->kind == ELEMENT_ACCEPT)
        return buffer_append(&a->found, &(item){.at = ACCEPT_ELEMENT}, sizeof i, err);
    if (e->kind == ELEMENT_END) {
        for (uint32_t n = 0; !just_entered && n < set_at(&a->store, i.callers)->count; n++)
            if (!add_work(a, items_in(&a->store, i.callers)[n], err))
                return false;
        return true;
    }
    if (i.count >= e->min && !add_work(a, (item){i.at + 1, 0, i.callers}, err))
        return false;
    if (!e->max)
        return true;
    return e->kind == ELEMENT_RULE ? push_call(a, e->value, advanced(a, i), err)
                                   : buffer_append(&a->found, &i, sizeof i, err);
}

static bool append_set(automaton *a, buffer *to, uint32_t set, sluice_error *err) {
    size_t count = set_at(&a->store, set)->count;
    return spend(a, count, err) && buffer_append(to, items_in(&a->store, set), count * sizeof(item), err);
}

static bool enter_next_rule(automaton *a, sluice_error *err) {
    uint32_t rule = ITEMS_OF(call, a->calls)->rule, callers;
    a->callers.size = 0;
    while (a->calls.size && ITEMS_OF(call, a->calls)->rule == rule) {
        /* A call in last place returns straight to its caller's callers, so right recursion is a loop. */
        item then = pop_call(a);
        if (a->elements[then.at].kind == ELEMENT_END ? !append_set(a, &a->callers, then.callers, err)
                                                     : !buffer_append(&a->callers, &then, sizeof then, err))
            return false;
    }
    if (!item_store_add(&a->store, ITEMS_OF(item, a->callers), COUNT_IN(item, a->callers), &callers, err))
        return false;
    const alternative *alternatives = ITEMS_OF(alternative, a->grammar->alternatives);
    for (uint32_t n = ITEMS_OF(grammar_rule, a->grammar->rules)[rule].first; n; n = alternatives[n].next)
        if (!add_work(a, (item){alternatives[n].start, 0, callers}, err))
            return false;
    return true;
}

static bool add_state(automaton *a, state_facts facts, sluice_error *err) {
    static const uint32_t unknown[256];
    a->transitions.size = COUNT_IN(state_facts, a->states) * sizeof unknown;
    return spend(a, STEPS_PER_STATE, err) && buffer_append(&a->transitions, unknown, sizeof unknown, err) &&
           buffer_append(&a->states, &facts, sizeof facts, err);
}

static uint32_t state_of(automaton *a, uint32_t set, sluice_error *err) {
    if (set_at(&a->store, set)->state)
        return set_at(&a->store, set)->state;
    state_facts facts = {.set = set};
    for (uint32_t i = 0; i < set_at(&a->store, set)->count; i++) {
        element_kind kind = a->elements[items_in(&a->store, set)[i].at].kind;
        facts.is_complete |= kind == ELEMENT_ACCEPT;
        facts.takes_tokens |= kind == ELEMENT_TOKEN || kind == ELEMENT_OTHER_TOKEN;
    }
    uint32_t state = COUNT_IN(state_facts, a->states);
    if (!add_state(a, facts, err))
        return STATE_UNKNOWN;
    return set_at(&a->store, set)->state = state;
}

static void begin_state(automaton *a) {
    a->round++;
    a->work.size = a->found.size = a->calls.size = 0;
}

static uint32_t finish_state(automaton *a, sluice_error *err) {
    bool ok = true, entered = false;
    for (size_t done = 0; ok && (done < COUNT_IN(item, a->work) || a->calls.size);) {
        if (done < COUNT_IN(item, a->work)) {
            ok = expand(a, ITEMS_OF(item, a->work)[done++], entered, err);
        } else {
            ok = enter_next_rule(a, err);
            entered = true;
        }
    }
    uint32_t set;
    ok = ok && item_store_add(&a->store, ITEMS_OF(item, a->found), COUNT_IN(item, a->found), &set, err);
    return ok ? state_of(a, set, err) : STATE_UNKNOWN;
}

uint32_t automaton_build_step(automaton *a, uint32_t state, uint8_t byte, sluice_error *err) {
    uint32_t set = facts_of(a, state)->set, count = set_at(&a->store, set)->count;
    const item *items = items_in(&a->store, set);
    int low = 0, high = UINT8_MAX; /* the bytes around this one that no item tells from it */
    begin_state(a);
    for (uint32_t i = 0; i < count; i++) {
        const element *e = &a->elements[items[i].at];
        if (e->kind != ELEMENT_BYTE)
            continue;
        low = MAX(low, byte > e->high ? e->high + 1 : byte >= e->low ? e->low : 0);
        high = MIN(high, byte < e->low ? e->low - 1 : byte <= e->high ? e->high : UINT8_MAX);
        if (byte >= e->low && byte <= e->high && !add_work(a, advanced(a, items[i]), err))
            return STATE_UNKNOWN;
    }
    uint32_t next = spend(a, count / ITEMS_READ_PER_STEP, err) ? finish_state(a, err) : STATE_UNKNOWN;
    for (int other = low; other <= high; other++)
        ITEMS_OF(uint32_t, a->transitions)[(size_t)state * 256 + other] = next;
    return next;
}

uint32_t automaton_token_step(automaton *a, uint32_t state, int32_t token, uint32_t by_bytes,
                              sluice_error *err) {
    uint32_t set = facts_of(a, state)->set;
    begin_state(a);
    for (uint32_t i = 0; i < set_at(&a->store, set)->count; i++) {
        item waiting = items_in(&a->store, set)[i];
        const element *e = &a->elements[waiting.at];
        bool takes = (e->kind == ELEMENT_TOKEN && a->tokens[e->value] == token) ||
                     (e->kind == ELEMENT_OTHER_TOKEN && a->tokens[e->value] != token);
        if (takes && !add_work(a, advanced(a, waiting), err))
            return STATE_UNKNOWN;
    }
    return append_set(a, &a->found, facts_of(a, by_bytes)->set, err) ? finish_state(a, err) : STATE_UNKNOWN;
}

static void forget_states(automaton *a) {
    for (uint32_t state = 0; state < COUNT_IN(state_facts, a->states); state++)
        free(facts_of(a, state)->mask);
    a->states.size = 0;
}

/* Makes the two states that have names. */
static bool start_states(automaton *a, sluice_error *err) {
    return add_state(a, (state_facts){0}, err) && state_of(a, 0, err);
}

uint32_t automaton_open(automaton *a, const sluice_grammar *grammar, const int32_t *tokens,
                        sluice_error *err) {
    *a = (automaton){.grammar = grammar, .elements = ITEMS_OF(element, grammar->elements), .tokens = tokens};
    uint32_t empty;
    begin_state(a);
    bool ok = item_store_add(&a->store, NULL, 0, &empty, err) && start_states(a, err) &&
              add_work(a, (item){.at = START_ELEMENT}, err);
    return ok ? finish_state(a, err) : STATE_UNKNOWN;
}

uint32_t automaton_keep(automaton *a, uint32_t state, sluice_error *err) {
    uint32_t set = facts_of(a, state)->set;
    if (!item_store_keep(&a->store, &set, err))
        return STATE_UNKNOWN;
    forget_states(a);
    a->steps = 0;
    return start_states(a, err) ? state_of(a, set, err) : STATE_UNKNOWN;
}

size_t automaton_bytes(const automaton *a) {
    return a->transitions.size + a->store.items.size + a->store.sets.size;
}

void automaton_close(automaton *a) {
    forget_states(a);
    item_store_free(&a->store);
    buffer *buffers[] = {&a->states, &a->transitions, &a->work, &a->found, &a->calls, &a->callers};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    free(a->seen);
}
