#include "walk.h"

#include "base/random.h"
#include "text/grammar/matcher.h"

enum { LOGITS = 400 /* more than there are tokens */, CHECKS = 4 };

/* Tokens that close something come often, so that walks end. */
static int32_t choose(const float *logits, uint64_t *seed) {
    static const char closers[] = "\"]},";
    for (int tries = 0; tries < 2; tries++) {
        int32_t closer = (uint8_t)closers[random_bits(seed) % strlen(closers)];
        if (logits[closer] == 0)
            return closer;
    }
    int32_t allowed[LOGITS];
    size_t count = 0;
    for (int32_t token = 0; token < LOGITS; token++)
        if (logits[token] == 0)
            allowed[count++] = token;
    REQUIRE(count);
    /* The tags and the enders are the last tokens. */
    size_t among = random_bits(seed) % 4 ? count : MIN(count, 8);
    return allowed[count - 1 - random_bits(seed) % among];
}

static bool step(matcher *m, walk *w, uint64_t *seed) {
    float logits[LOGITS] = {0};
    if (!matcher_mask(m, logits, LOGITS, &last_error))
        return false;
    for (int i = 0; i < CHECKS; i++) {
        int32_t token = (int32_t)(random_bits(seed) % LOGITS);
        REQUIRE(sluice_token_ends_generation(shared_vocab(), token) ||
                matcher_allows(m, token) == (logits[token] == 0));
    }
    int32_t token = choose(logits, seed);
    if (sluice_token_ends_generation(shared_vocab(), token)) {
        w->ended = matcher_allows(m, token);
        return false;
    }
    REQUIRE(matcher_accept(m, token, &last_error));
    w->tokens[w->count++] = token;
    return true;
}

walk walk_grammar(const sluice_grammar *grammar, uint64_t seed) {
    static token_trie *trie;
    if (!trie)
        trie = token_trie_new(shared_vocab(), &last_error);
    REQUIRE(trie && sluice_vocab_size(shared_vocab()) < LOGITS);
    walk w = {0};
    matcher *m = matcher_new(grammar, trie, &last_error);
    while (m && w.count < MOST_WALK_TOKENS && step(m, &w, &seed))
        continue;
    matcher_free(m);
    return w;
}
