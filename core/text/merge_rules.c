/* Reading merges and scores into tables that answer in constant time. */
#include "text/merge_rules.h"

#include <string.h>
#include <utf8proc.h>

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

/* The slot that holds this pair, or the empty one where it belongs. Ranks start at 1, so 0 is empty. */
static uint64_t *pair_slot(const merge_rules *rules, uint64_t key) {
    uint64_t hash = (key ^ rules->index->seed) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    for (;; hash++) {
        uint64_t *slot = &rules->pairs[hash & rules->pair_mask];
        if (!*slot || *slot >> RANK_BITS == key)
            return slot;
    }
}

static bool add_merge(merge_rules *rules, uint32_t rank, gguf_string text, buffer *joined,
                      sluice_error *err) {
    const char *space = memchr(text.data, ' ', text.length);
    if (!space)
        return FAIL(err, "the vocabulary is damaged: merge %u is not two tokens with a space between",
                    rank - 1);
    size_t left_length = (size_t)(space - text.data), right_length = text.length - left_length - 1;
    joined->size = 0;
    if (!buffer_append(joined, text.data, left_length, err) ||
        !buffer_append(joined, space + 1, right_length, err))
        return false;
    int32_t left = spellings_find(rules->index, text.data, left_length);
    int32_t right = spellings_find(rules->index, space + 1, right_length);
    rules->results[rank] = spellings_find(rules->index, joined->data, joined->size);
    /* A merge that needs or makes a token outside the index, such as a control token, never applies. */
    if (left != NO_TOKEN && right != NO_TOKEN && rules->results[rank] != NO_TOKEN)
        *pair_slot(rules, pair_key(left, right)) = pair_key(left, right) << RANK_BITS | rank;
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
    for (uint32_t rank = 1; ok && rank <= merges->count; rank++)
        ok = add_merge(rules, rank, gguf_next_string(&cursor), &joined, err);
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
