/* The file that llama-perplexity saves with --kl-divergence-base. */
#ifndef SLUICE_TOOLS_SAVED_LOGITS_H
#define SLUICE_TOOLS_SAVED_LOGITS_H

#include "cli.h"

typedef struct {
    const char *path;
    FILE *file;
    size_t context, vocabulary, chunks;
    int32_t *tokens; /* context * chunks of them */
    uint16_t *steps;
    float *log_probabilities; /* the row last read */
} saved_logits;

/* The positions of a chunk that are scored: its second half, but for the last, whose next token is unknown.
 */
static inline size_t scored_per_chunk(size_t context) {
    return context - 1 - context / 2;
}

/* Checks the header, the size and the tokens. The result needs closing after a failure too. */
bool saved_logits_open(saved_logits *saved, const char *path, sluice_error *err);
/* Reads the row of the next scored position. */
bool saved_logits_next(saved_logits *saved, sluice_error *err);
void saved_logits_close(saved_logits *saved);

/* Starts a new file, with the sizes that `saved` has. It will not replace one. */
bool saved_logits_create(saved_logits *saved, const int32_t *tokens, sluice_error *err);
/* Adds a row. `top` is its largest logit, and `normaliser` what makes them log-probabilities. */
bool saved_logits_add(saved_logits *saved, const float *logits, float top, double normaliser,
                      sluice_error *err);

#endif
