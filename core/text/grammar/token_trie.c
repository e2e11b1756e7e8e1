#include "text/grammar/token_trie.h"

#include "text/grammar/plain_text.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *bytes;
    uint32_t length, token;
} spelled_token;

const char *token_bytes(const sluice_vocab *vocab, int32_t token, size_t *length) {
    const char *text = sluice_token_text(vocab, token, length);
    if (*length > TRIE_MAX_DEPTH || sluice_token_is_control(vocab, token) ||
        sluice_token_ends_generation(vocab, token))
        *length = 0;
    return text;
}

static int by_bytes(const void *first, const void *second) {
    const spelled_token *a = first, *b = second;
    int order = memcmp(a->bytes, b->bytes, MIN(a->length, b->length));
    return order ? order : (int)a->length - (int)b->length;
}

static bool add_nodes(buffer *nodes, spelled_token *sorted, size_t count, uint32_t none, sluice_error *err) {
    uint32_t path[TRIE_MAX_DEPTH], depth = 0, total = 0;
    qsort(sorted, count, sizeof *sorted, by_bytes);
    for (size_t i = 0; i <= count; i++) {
        /* Each token gets a node of its own, even if another has the same bytes. */
        spelled_token t = i < count ? sorted[i] : (spelled_token){0};
        uint32_t shared = 0;
        while (shared < depth && shared + 1 < t.length && t.bytes[shared] == sorted[i - 1].bytes[shared])
            shared++;
        while (depth > shared)
            ((trie_node *)nodes->data)[path[--depth]].after = total;
        for (; depth < t.length; path[depth++] = total++) {
            trie_node node = {0, depth + 1 == t.length ? t.token : none, depth, t.bytes[depth]};
            if (!buffer_append(nodes, &node, sizeof node, err))
                return false;
        }
    }
    return true;
}

static bool fill(token_trie *trie, sluice_error *err) {
    int32_t size = sluice_vocab_size(trie->vocab);
    trie->words = (size_t)size / 64 + 1;
    trie->enders = allocate((2 + LONGEST_PLAIN + 1) * trie->words, sizeof *trie->enders, err);
    spelled_token *sorted = trie->enders ? allocate((size_t)size, sizeof *sorted, err) : NULL;
    if (!sorted)
        return false;
    trie->rest = trie->enders + trie->words;
    trie->plain_up_to = trie->rest + trie->words;
    size_t plain = 0, others = 0, length; /* these fill the list from its two ends */
    for (int32_t token = 0; token < size; token++) {
        sluice_token_text(trie->vocab, token, &length);
        if (sluice_token_ends_generation(trie->vocab, token))
            mask_set(trie->enders, token);
        else if (length)
            mask_set(trie->rest, token);
        const char *bytes = token_bytes(trie->vocab, token, &length);
        if (!length)
            continue;
        size_t characters = plain_characters(bytes, length);
        bool is_plain = characters <= LONGEST_PLAIN;
        if (is_plain)
            mask_set(trie->plain_up_to + characters * trie->words, token);
        sorted[is_plain ? plain++ : size - ++others] = (spelled_token){bytes, length, token};
    }
    for (size_t word = 0; word < LONGEST_PLAIN * trie->words; word++)
        trie->plain_up_to[trie->words + word] |= trie->plain_up_to[word];
    bool ok = add_nodes(&trie->plain, sorted, plain, size, err) &&
              add_nodes(&trie->others, sorted + size - others, others, size, err);
    free(sorted);
    return ok;
}

token_trie *token_trie_new(const sluice_vocab *vocab, sluice_error *err) {
    token_trie *trie = allocate(1, sizeof *trie, err);
    if (!trie)
        return NULL;
    trie->vocab = vocab;
    if (fill(trie, err))
        return trie;
    token_trie_free(trie);
    return NULL;
}

void token_trie_free(token_trie *trie) {
    if (!trie)
        return;
    buffer_free(&trie->plain);
    buffer_free(&trie->others);
    free(trie->enders);
    free(trie);
}
