/* A small model on an engine of its own, which follows the texts of a larger one and guesses how they go on.
 */
#ifndef SLUICE_ENGINE_DRAFT_MODEL_H
#define SLUICE_ENGINE_DRAFT_MODEL_H

#include "engine/draft.h"
#include "state/transcript.h"

typedef struct {
    sluice_model *model;
    sluice_engine *engine; /* NULL if there is no draft model */
    step_costs costs;
    transcript *texts; /* what each of its sequences holds, which are numbered as the larger model's are */
    int32_t sequences, context;
    int32_t width; /* of a row of `logits`, which is enough for either model */
    float *logits;
} draft_model;

/* `config` is that of the larger model. Call draft_model_free even after a failure. */
bool draft_model_init(draft_model *m, const sluice_model *larger, const sluice_vocab *vocab,
                      const sluice_config *config, sluice_error *err);
void draft_model_free(draft_model *m);

/* Cuts the sequence back to a beginning of its text, and returns how many tokens it then has to read; -1 if
 * it cannot hold them and a draft, even once the sequences that are not among `drafts` give way. */
int32_t draft_model_align(draft_model *m, const draft_subject *subject, draft *const *drafts, int32_t count);
/* Whether it reads so many tokens in the pass that makes its first guess. Otherwise they take pieces. */
bool draft_model_is_near(int32_t unread);
bool draft_model_read_piece(draft_model *m, const draft_subject *subject, sluice_error *err);
/* One pass, after which each of these drafts has one more guess. */
bool draft_model_guess(draft_model *m, draft *const *drafts, int32_t count, sluice_error *err);

#endif
