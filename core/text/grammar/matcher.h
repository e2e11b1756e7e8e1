/* Following a grammar token by token, for the sampler. */
#ifndef SLUICE_TEXT_GRAMMAR_MATCHER_H
#define SLUICE_TEXT_GRAMMAR_MATCHER_H

#include "sluice_reply.h"

/* A vocabulary's tokens, arranged for matchers. It never changes once made. */
typedef struct token_trie token_trie;
typedef struct matcher matcher;

token_trie *token_trie_new(const sluice_vocab *vocab, sluice_error *err);
void token_trie_free(token_trie *trie);

/* Holds a reference of its own to the grammar, so its maker may free that at any time. The trie must outlive
 * the matcher. */
matcher *matcher_new(const sluice_grammar *grammar, const token_trie *trie, sluice_error *err);
void matcher_free(matcher *m);
/* Whether the token may come next. One that ends generation may where the text is complete. */
bool matcher_allows(matcher *m, int32_t token);
/* Sets the logit of each token that may not come next to -INFINITY. If none may, those that end generation
 * are left. `count` may exceed the vocabulary's size. */
bool matcher_mask(matcher *m, float *logits, size_t count, sluice_error *err);
bool matcher_accept(matcher *m, int32_t token, sluice_error *err);

#endif
