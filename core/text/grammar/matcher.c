/* A matcher runs the grammar's automaton over tokens. A state's mask is found once, by walking the trie. */
#include "text/grammar/plain_text.h"
#include "text/grammar/token_trie.h"
#include "text/vocab.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* States and masks are kept until they take this much. */
#define CACHE_BYTES (8 * MIB)

struct matcher {
    sluice_grammar *grammar;
    const token_trie *trie;
    int32_t *tokens; /* by token reference */
    automaton machine;
    uint32_t state;
    size_t mask_bytes, byte_limit;
};

static bool look_up(const sluice_vocab *vocab, token_reference reference, int32_t *token, sluice_error *err) {
    *token = reference.token;
    if (!reference.spelling)
        return *token < sluice_vocab_size(vocab) ||
               FAIL(err, "the grammar names token %d, but the vocabulary has only %d", *token,
                    sluice_vocab_size(vocab));
    *token = vocab_find_token(vocab, reference.spelling);
    return *token >= 0 ||
           FAIL(err, "the grammar names %s, which is not a token of this model", reference.spelling);
}

static bool start(matcher *m, sluice_error *err) {
    uint32_t count = COUNT_IN(token_reference, m->grammar->references);
    m->tokens = allocate(count, sizeof *m->tokens, err);
    if (!m->tokens)
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (!look_up(m->trie->vocab, ITEMS_OF(token_reference, m->grammar->references)[i], &m->tokens[i],
                     err))
            return false;
    m->state = automaton_open(&m->machine, m->grammar, m->tokens, err);
    return m->state;
}

matcher *matcher_new(const sluice_grammar *grammar, const token_trie *trie, sluice_error *err) {
    matcher *m = allocate(1, sizeof *m, err);
    if (!m)
        return NULL;
    *m = (matcher){.grammar = grammar_hold(grammar), .trie = trie, .byte_limit = CACHE_BYTES};
    if (start(m, err))
        return m;
    matcher_free(m);
    return NULL;
}

void matcher_free(matcher *m) {
    if (!m)
        return;
    automaton_close(&m->machine);
    sluice_grammar_free(m->grammar);
    free(m->tokens);
    free(m);
}

static uint32_t follow(matcher *m, int32_t token, sluice_error *err) {
    automaton *a = &m->machine;
    a->steps = 0;
    size_t length;
    const char *bytes = token_bytes(m->trie->vocab, token, &length);
    uint32_t state = length ? m->state : STATE_DEAD;
    for (size_t i = 0; state > STATE_DEAD && i < length; i++)
        state = automaton_step(a, state, (uint8_t)bytes[i], err);
    if (state && facts_of(a, m->state)->takes_tokens && token >= 0 &&
        token < sluice_vocab_size(m->trie->vocab) && mask_has(m->trie->rest, token))
        return automaton_token_step(a, m->state, token, state, err);
    return state;
}

/* The items that wait for a particular token, and for any other. */
static void mark_references(const matcher *m, uint64_t *mask) {
    const automaton *a = &m->machine;
    uint32_t set = facts_of(a, m->state)->set;
    int32_t excluded = -1;
    bool excludes_one = true;
    for (uint32_t i = 0; i < set_at(&a->store, set)->count; i++) {
        const element *e = &a->elements[items_in(&a->store, set)[i].at];
        if (e->kind == ELEMENT_TOKEN && mask_has(m->trie->rest, m->tokens[e->value]))
            mask_set(mask, m->tokens[e->value]);
        if (e->kind == ELEMENT_OTHER_TOKEN) {
            excludes_one &= excluded < 0 || excluded == m->tokens[e->value];
            excluded = m->tokens[e->value];
        }
    }
    for (size_t word = 0; excluded >= 0 && word < m->trie->words; word++) {
        uint64_t hole = excludes_one && word == (size_t)excluded / 64 ? UINT64_C(1) << excluded % 64 : 0;
        mask[word] |= m->trie->rest[word] & ~hole;
    }
}

/* A grammar may spell out the token that ends generation. */
static bool names_ender(const matcher *m) {
    const automaton *a = &m->machine;
    const state_facts *facts = facts_of(a, m->state);
    for (uint32_t i = 0; facts->takes_tokens && i < set_at(&a->store, facts->set)->count; i++) {
        const element *e = &a->elements[items_in(&a->store, facts->set)[i].at];
        if (e->kind == ELEMENT_TOKEN && mask_has(m->trie->enders, m->tokens[e->value]))
            return true;
    }
    return false;
}

static bool may_end(const matcher *m) {
    return facts_of(&m->machine, m->state)->is_complete || names_ender(m);
}

bool matcher_allows(matcher *m, int32_t token) {
    if (sluice_token_ends_generation(m->trie->vocab, token))
        return may_end(m);
    sluice_error ignored; /* the mask, which is asked for next, meets it again */
    return follow(m, token, &ignored) > STATE_DEAD;
}

static bool walk_trie(matcher *m, buffer trie, uint64_t *mask, sluice_error *err) {
    const trie_node *nodes = ITEMS_OF(trie_node, trie);
    uint32_t path[TRIE_MAX_DEPTH + 1], count = COUNT_IN(trie_node, trie);
    path[0] = m->state;
    for (uint32_t i = 0; i < count;) {
        const trie_node *node = &nodes[i];
        uint32_t next = automaton_step(&m->machine, path[node->depth], node->byte, err);
        if (next > STATE_DEAD) {
            path[node->depth + 1] = next;
            mask_set(mask, node->token);
            i++;
        } else if (next == STATE_DEAD) {
            i = node->after;
        } else {
            return false;
        }
    }
    uint32_t none = (uint32_t)sluice_vocab_size(m->trie->vocab);
    mask[none / 64] &= ~(UINT64_C(1) << none % 64);
    return true;
}

/* Within a string only a plain token's length matters, and that spares the walk through most of the tokens.
 */
static bool mark_plain(matcher *m, uint64_t *mask, sluice_error *err) {
    uint32_t state = m->state;
    size_t room = 0;
    while (room < LONGEST_PLAIN && (state = plain_step(&m->machine, state, err)) > STATE_DEAD) {
        if (state == STATE_VARIES)
            return walk_trie(m, m->trie->plain, mask, err);
        room++;
    }
    memcpy(mask, m->trie->plain_up_to + room * m->trie->words, m->trie->words * sizeof *mask);
    return state;
}

static const uint64_t *current_mask(matcher *m, sluice_error *err) {
    if (facts_of(&m->machine, m->state)->mask)
        return facts_of(&m->machine, m->state)->mask;
    uint64_t *mask = allocate(m->trie->words, sizeof *mask, err), any = 0;
    m->machine.steps = 0;
    if (!mask || !mark_plain(m, mask, err) || !walk_trie(m, m->trie->others, mask, err)) {
        free(mask);
        return NULL;
    }
    mark_references(m, mask);
    for (size_t word = 0; word < m->trie->words; word++)
        any |= mask[word];
    if (!any || may_end(m))
        for (size_t word = 0; word < m->trie->words; word++)
            mask[word] |= m->trie->enders[word];
    m->mask_bytes += m->trie->words * sizeof *mask;
    return facts_of(&m->machine, m->state)->mask = mask;
}

bool matcher_mask(matcher *m, float *logits, size_t count, sluice_error *err) {
    const uint64_t *mask = current_mask(m, err);
    if (!mask)
        return false;
    size_t whole_words = MIN(m->trie->words, count / 64);
    for (size_t word = 0; word < whole_words; word++) {
        float *block = logits + 64 * word;
        if (!mask[word])
            for (size_t i = 0; i < 64; i++)
                block[i] = -INFINITY;
        else
            for (uint64_t refused = ~mask[word]; refused; refused &= refused - 1)
                block[__builtin_ctzll(refused)] = -INFINITY;
    }
    for (size_t token = 64 * whole_words; token < count; token++)
        if (token >= 64 * m->trie->words || !mask_has(mask, token))
            logits[token] = -INFINITY;
    return true;
}

bool matcher_accept(matcher *m, int32_t token, sluice_error *err) {
    if (sluice_token_ends_generation(m->trie->vocab, token))
        return true;
    uint32_t next = follow(m, token, err);
    if (next == STATE_DEAD)
        return FAIL(err, "the grammar does not allow token %d here", token);
    if (next && automaton_bytes(&m->machine) + m->mask_bytes > m->byte_limit) {
        next = automaton_keep(&m->machine, next, err);
        m->mask_bytes = 0;
        m->byte_limit = 2 * automaton_bytes(&m->machine) + CACHE_BYTES;
    }
    if (next)
        m->state = next;
    return next;
}
