/* The inside of a token trie. Its nodes lie in the order of a depth-first walk, which is then one loop. */
#ifndef SLUICE_TEXT_GRAMMAR_TOKEN_TRIE_H
#define SLUICE_TEXT_GRAMMAR_TOKEN_TRIE_H

#include "base/buffer.h"
#include "text/grammar/matcher.h"

enum { TRIE_MAX_DEPTH = 1024, LONGEST_PLAIN = 24 /* characters */ };

typedef struct {
    uint32_t after; /* the first node that is not below this one */
    uint32_t token; /* that ends here, or else the vocabulary's size */
    uint16_t depth; /* of its parent */
    uint8_t byte;
} trie_node;

struct token_trie {
    const sluice_vocab *vocab;
    buffer plain, others;    /* the nodes of two tries: of short tokens of plain text, and of the rest */
    size_t words;            /* in a mask, which has a bit for each token and at least one more */
    uint64_t *enders, *rest; /* masks: the tokens that end generation, and all others that have a text */
    uint64_t *plain_up_to;   /* a mask for each length from 0: the plain tokens that are no longer */
};

/* The bytes by which a grammar knows the token. A control token has none. */
const char *token_bytes(const sluice_vocab *vocab, int32_t token, size_t *length);

static inline void mask_set(uint64_t *mask, uint32_t token) {
    mask[token / 64] |= UINT64_C(1) << token % 64;
}

static inline bool mask_has(const uint64_t *mask, uint32_t token) {
    return mask[token / 64] >> token % 64 & 1;
}

#endif
