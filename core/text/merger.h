/* Merging the characters of one piece of text into tokens: the best pair first, the leftmost among equals. */
#ifndef SLUICE_TEXT_MERGER_H
#define SLUICE_TEXT_MERGER_H

#include "text/merge_rules.h"

typedef struct {
    int32_t token;  /* NO_TOKEN for a character that the vocabulary lacks */
    uint32_t begin; /* in the piece */
} merged_part;

/* Memory that one piece after another reuses. Set `rules` and zero the rest. */
typedef struct {
    const merge_rules *rules;
    buffer parts; /* the result, as merged_part */
    buffer symbols, tree;
} merger;

/* `piece` is valid UTF-8 in the vocabulary's spelling, shorter than 4 GiB. */
bool merger_run(merger *m, const char *piece, size_t length, sluice_error *err);
void merger_free(merger *m);

#endif
