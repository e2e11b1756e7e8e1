/* Which two neighbours become one token, and how early: by a list of merges, or by SentencePiece's scores. */
#ifndef SLUICE_TEXT_MERGE_RULES_H
#define SLUICE_TEXT_MERGE_RULES_H

#include "text/spellings.h"

/* Two tokens and the rank of their merge share one 64-bit word. */
enum { TOKEN_BITS = 21, RANK_BITS = 22, MAX_TOKENS = 1 << TOKEN_BITS, MAX_MERGES = (1 << RANK_BITS) - 1 };

typedef struct {
    const spellings *index;
    int32_t letters[ALPHABET_END]; /* the tokens of the commonest single characters */

    uint64_t *pairs; /* a hash table of listed merges; NULL when scores decide */
    size_t pair_mask;
    int32_t *results; /* by rank */

    uint32_t *ranks; /* by token, from its score */
} merge_rules;

typedef struct {
    uint32_t rank; /* the lowest goes first */
    int32_t token; /* NO_TOKEN if the two do not merge */
} merge;

/* `merges` holds strings "LEFT RIGHT". */
bool merge_rules_from_list(merge_rules *rules, const spellings *index, const gguf_value *merges,
                           arena *memory, sluice_error *err);
/* `scores` holds a number for each of `count` tokens, or is NULL if they are all alike. */
bool merge_rules_from_scores(merge_rules *rules, const spellings *index, const gguf_value *scores,
                             size_t count, arena *memory, sluice_error *err);

/* `joined` spells the two together. With scores, either may be a character that has NO_TOKEN. */
merge merge_rules_find(const merge_rules *rules, int32_t left, int32_t right, gguf_string joined);

#endif
