/* Reading merges and scores into tables that answer in constant time. */
#include "text/merge_rules.h"

#include <string.h>
#include <utf8proc.h>

enum { BATCH = 32 };

static void find_letters(merge_rules *rules, const spellings *index) {
    rules->index = index;
    for (int32_t letter = 0; letter < ALPHABET_END; letter++) {
        uint8_t text[4];
        size_t length = (size_t)utf8proc_encode_char(letter, text);
        rules->letters[letter] = spellings_find(index, (const char *)text, length);
    }
}

static uint64_t pair_key(int32_t left, int32_t right) {
    return (uint64_t)left << TOKEN_BITS | (uint64_t)right;
}

static size_t pair_place(const merge_rules *rules, uint64_t key) {
    uint64_t hash = (key ^ rules->index->seed) * UINT64_C(0x9e3779b97f4a7c15);
    return (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32 & rules->pair_mask;
}

/* The slot that holds this pair, or the empty one where it belongs. Ranks start at 1, so 0 is empty. */
static uint64_t *pair_slot(const merge_rules *rules, uint64_t key) {
    size_t place = pair_place(rules, key);
    while (rules->pairs[place] && rules->pairs[place] >> RANK_BITS != key)
        place = (place + 1) & rules->pair_mask;
    return &rules->pairs[place];
}

typedef struct {
    gguf_string left, right;
    size_t joined_at; /* in the batch's buffer */
    uint64_t key;
} listed_merge;

static bool parse_merge(const merge_rules *rules, gguf_string text, uint32_t rank, listed_merge *out,
                        buffer *joined, sluice_error *err) {
    if (!split_at_space(text, &out->left, &out->right))
        return FAIL(err, "the vocabulary is damaged: merge %u is not two tokens with a space between",
                    rank - 1);
    out->joined_at = joined->size;
    if (!buffer_append(joined, out->left.data, out->left.length, err) ||
        !buffer_append(joined, out->right.data, out->right.length, err))
        return false;
    spellings_prefetch(rules->index, out->left);
    spellings_prefetch(rules->index, out->right);
    spellings_prefetch(rules->index, (gguf_string){joined->data + out->joined_at, text.length - 1});
    return true;
}

/* A merge that needs or makes a token outside the index, such as a control token, never applies. */
static int32_t resolve_merge(const merge_rules *rules, listed_merge *m, const char *joined) {
    int32_t left = spellings_find(rules->index, m->left.data, m->left.length);
    int32_t right = spellings_find(rules->index, m->right.data, m->right.length);
    if (left == NO_TOKEN || right == NO_TOKEN)
        return NO_TOKEN;
    m->key = pair_key(left, right);
    __builtin_prefetch(&rules->pairs[pair_place(rules, m->key)]);
    return spellings_find(rules->index, joined + m->joined_at, m->left.length + m->right.length);
}

/* Loading is bound by cache misses. Each stage prefetches for the next, so that they overlap. */
static bool add_batch(merge_rules *rules, const uint8_t **cursor, uint32_t first_rank, uint32_t count,
                      buffer *joined, sluice_error *err) {
    listed_merge batch[BATCH];
    int32_t *results = rules->results + first_rank;
    joined->size = 0;
    for (uint32_t i = 0; i < count; i++)
        if (!parse_merge(rules, gguf_next_string(cursor), first_rank + i, &batch[i], joined, err))
            return false;
    for (uint32_t i = 0; i < count; i++)
        results[i] = resolve_merge(rules, &batch[i], joined->data);
    for (uint32_t i = 0; i < count; i++)
        if (results[i] != NO_TOKEN)
            *pair_slot(rules, batch[i].key) = batch[i].key << RANK_BITS | (first_rank + i);
    return true;
}

bool merge_rules_from_list(merge_rules *rules, const spellings *index, const gguf_value *merges,
                           arena *memory, sluice_error *err) {
    if (merges->count > MAX_MERGES)
        return FAIL(err, "the vocabulary has more than the limit of %d merges", MAX_MERGES);
    find_letters(rules, index);
    size_t size = hash_table_size(merges->count);
    rules->pair_mask = size - 1;
    rules->pairs = arena_alloc(memory, size, sizeof *rules->pairs, err);
    rules->results = arena_alloc(memory, merges->count + 1, sizeof *rules->results, err);
    bool ok = rules->pairs && rules->results;
    buffer joined = {0};
    const uint8_t *cursor = merges->data;
    for (uint32_t rank = 1; ok && rank <= merges->count; rank += BATCH)
        ok = add_batch(rules, &cursor, rank, MIN(BATCH, merges->count + 1 - rank), &joined, err);
    buffer_free(&joined);
    return ok;
}

/* An integer that falls as the score rises, and is equal for equal scores. */
static uint32_t rank_of_score(float score) {
    uint32_t bits = 0;
    if (score != 0)
        memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : INT32_MAX - bits;
}

bool merge_rules_from_scores(merge_rules *rules, const spellings *index, const gguf_value *scores,
                             size_t count, arena *memory, sluice_error *err) {
    find_letters(rules, index);
    rules->ranks = arena_alloc(memory, count, sizeof *rules->ranks, err);
    for (size_t token = 0; rules->ranks && scores && token < count; token++)
        rules->ranks[token] = rank_of_score((float)gguf_number_at(scores, token));
    return rules->ranks;
}

merge merge_rules_find(const merge_rules *rules, int32_t left, int32_t right, gguf_string joined) {
    if (rules->pairs) {
        uint32_t rank = *pair_slot(rules, pair_key(left, right)) & MAX_MERGES;
        return (merge){rank, rank ? rules->results[rank] : NO_TOKEN};
    }
    int32_t token = spellings_find(rules->index, joined.data, joined.length);
    return (merge){token == NO_TOKEN ? 0 : rules->ranks[token], token};
}
