/* Speculative decoding: an engine, and what drafts tokens for its steps.
 *
 * A step reads each reply's last token and its draft. Tokens are then picked from the rows of logits in turn,
 * just as without a draft, for as long as each is the drafted one. So a draft can only save time. */
#ifndef SLUICE_ENGINE_SPECULATOR_H
#define SLUICE_ENGINE_SPECULATOR_H

#include "engine/draft_model.h"

typedef struct {
    sluice_engine *engine;
    const sluice_vocab *vocab;
    step_costs costs; /* no rows if nothing is drafted */
    int32_t most;     /* tokens in a draft */
    int32_t pickable; /* tokens */
    bool looks_up;
    draft_model model;
} speculator;

/* Makes the engine too. Call speculator_free even after a failure. */
bool speculator_init(speculator *s, const sluice_model *model, const sluice_vocab *vocab,
                     const sluice_config *config, sluice_error *err);
void speculator_free(speculator *s);
/* Drafts for the replies of one step, which have all begun their drafts, up to `room` tokens in all. It sets
 * their lengths, and leaves the tokens after their texts. */
void speculator_propose(speculator *s, draft *const *drafts, int32_t count, int32_t room);
/* Must follow the step of a draft with a length, failed or not. Takes the tokens that were not accepted out
 * of the sequence, and returns how many of the others it has to read again. */
int32_t speculator_settle(speculator *s, draft *d);

#endif
