#include "state/transcript.h"

#include "sluice_ops.h"

/* OpenSSL's newer calls allocate, and once they have failed to start they never work. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

enum { CHAIN_LINK = 'c' };

bool transcript_init(transcript *t, int32_t capacity, sluice_error *err) {
    *t = (transcript){.tokens = allocate((size_t)capacity, sizeof *t->tokens, err),
                      .chain = allocate((size_t)capacity / SLUICE_PAGE_TOKENS, sizeof *t->chain, err)};
    return t->tokens && t->chain;
}

void transcript_free(transcript *t) {
    free(t->tokens);
    free(t->chain);
    *t = (transcript){0};
}

void transcript_append(transcript *t, const int32_t *tokens, int32_t count) {
    memcpy(t->tokens + t->count, tokens, (size_t)count * sizeof *tokens);
    t->count += count;
}

void transcript_cut(transcript *t, int32_t count) {
    t->count = MIN(t->count, count);
    t->chained = MIN(t->chained, t->count / SLUICE_PAGE_TOKENS);
}

int32_t transcript_shared(const transcript *a, const transcript *b) {
    int32_t count = 0, most = MIN(a->count, b->count);
    while (count < most && a->tokens[count] == b->tokens[count])
        count++;
    return count;
}

bool state_key_of(const void *bytes, size_t size, state_key *key) {
    SHA256_CTX hash;
    return SHA256_Init(&hash) && SHA256_Update(&hash, bytes, size) && SHA256_Final(key->bytes, &hash);
}

/* Hashes the key before a page, the first `count` tokens of that page, and the kind. */
static bool hash_page(const transcript *t, const state_key *root, int32_t page, int32_t count, char kind,
                      state_key *key) {
    uint8_t message[sizeof *key + SLUICE_PAGE_TOKENS * sizeof *t->tokens + 1];
    size_t size = (size_t)count * sizeof *t->tokens;
    memcpy(message, page ? &t->chain[page - 1] : root, sizeof *key);
    memcpy(message + sizeof *key, t->tokens + (size_t)page * SLUICE_PAGE_TOKENS, size);
    message[sizeof *key + size] = (uint8_t)kind;
    return state_key_of(message, sizeof *key + size + 1, key);
}

bool transcript_key(transcript *t, const state_key *root, int32_t length, char kind, state_key *key) {
    int32_t pages = length / SLUICE_PAGE_TOKENS;
    for (; t->chained < pages; t->chained++)
        if (!hash_page(t, root, t->chained, SLUICE_PAGE_TOKENS, CHAIN_LINK, &t->chain[t->chained]))
            return false;
    return hash_page(t, root, pages, length % SLUICE_PAGE_TOKENS, kind, key);
}
