/* Writing a text under a grammar, as a model with random logits would. */
#ifndef SLUICE_FUZZ_WALK_H
#define SLUICE_FUZZ_WALK_H

#include "support.h"

enum { MOST_WALK_TOKENS = 64 };

typedef struct {
    int32_t tokens[MOST_WALK_TOKENS];
    size_t count;
    bool ended; /* where the grammar is complete, by a token that is not among them */
} walk;

/* Over the shared vocabulary. Each mask must agree with what the matcher allows and accepts. */
walk walk_grammar(const sluice_grammar *grammar, uint64_t seed);

#endif
