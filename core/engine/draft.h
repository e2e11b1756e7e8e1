/* One reply's drafts: the present one, and how the earlier ones fared. */
#ifndef SLUICE_ENGINE_DRAFT_H
#define SLUICE_ENGINE_DRAFT_H

#include "engine/lookup.h"
#include "engine/step_costs.h"

enum { MOST_DRAFTED = SHORT_OUTPUTS - 1, GRADES = 8 };

typedef enum { FROM_TEXT, FROM_MODEL, DRAFT_SOURCES } draft_source;

/* Of guesses; recent ones count for more. */
typedef struct {
    double hits, tries;
} guess_tally;

/* A reply that is about to take a step. */
typedef struct {
    int32_t sequence;
    int32_t *text; /* the draft is written after its end */
    int32_t count;
    int32_t most; /* tokens that may be drafted */
    sluice_sampler *sampler;
} draft_subject;

typedef struct {
    int32_t token;
    int32_t grade; /* how sure its source is */
    double chance; /* that it and all before it are accepted */
} guess;

/* Zeroed for a new reply. */
typedef struct {
    draft_subject subject;
    draft_source source;
    guess guesses[MOST_DRAFTED];
    int32_t offered;  /* of the guesses */
    int32_t length;   /* of those that the step verifies */
    int32_t accepted; /* of those, so far */
    double stake;     /* what verifying them costs, in plain steps */
    double reread;    /* and what each token costs that a recurrent model must read again */

    lookup lookup;
    guess_tally tallies[DRAFT_SOURCES][GRADES], model_tally;
    int32_t model_asked; /* the text's length when the draft model last guessed */
    /* What each source has gained, in plain steps, and a small allowance. No draft stakes more. */
    double credit[DRAFT_SOURCES];
    sluice_draft_counts counts;
} draft;

/* Learns from the tokens that the text has gained, and leaves no guesses. */
void draft_begin(draft *d, draft_subject subject);
/* The chance that the next token is the one that the lookup guesses, or that the draft model will. */
double draft_text_chance(const draft *d);
double draft_model_chance(const draft *d);
/* The token that the lookup guesses to follow the present guesses. */
int32_t draft_text_guess(const draft *d);
/* Each adds a guess. A draft has those of one source. */
void draft_offer_text(draft *d);
void draft_offer_model(draft *d, int32_t token, double probability);
/* The tokens that a step yields on average if it verifies so many guesses. */
double draft_expected(const draft *d, int32_t length);

/* Sets the length of each draft of one step, with `room` tokens in all at most. */
void drafts_choose(draft *const *drafts, int32_t count, int32_t room, const step_costs *costs);
/* The seconds of their step without drafts. */
double drafts_plain_step(draft *const *drafts, int32_t count, const step_costs *costs);

/* Whether the token that was just picked is the next of the draft, so that the next row of logits is good. */
bool draft_accepts(draft *d, int32_t token);
/* Credits the source with the outcome. */
void draft_end(draft *d, int32_t rereads);

#endif
