/* A guess is graded by how sure its source is, and its chance is the share of hits in that grade. The
 * lookup's guesses are counted whether or not a step verified them, so it learns for nothing. */
#include "engine/draft.h"

/* A grade starts as if it had had so many tries at its usual chance. */
#define PRIOR_TRIES 6.0
#define MEMORY 0.98
#define USUAL_MODEL_CHANCE 0.6

/* In plain steps: what a source may lose at the start and for each token, and the most that it saves up. */
static const double first_credit[DRAFT_SOURCES] = {1, 4};
#define ALLOWANCE 0.0075
#define MOST_CREDIT 16.0
/* A match that has held for so long is worth the first credit again. */
enum { PROVEN_STRENGTH = 32 };

static const int32_t least_strengths[GRADES] = {1, 2, 3, 4, 6, 9, 16, 32};
static const double usual_chances[DRAFT_SOURCES][GRADES] = {
    {0.1, 0.3, 0.4, 0.55, 0.72, 0.85, 0.92, 0.96},
    {0.25, 0.35, 0.45, 0.55, 0.62, 0.7, 0.8, 0.92},
};

static int32_t grade_of_strength(int32_t strength) {
    int32_t grade = GRADES - 1;
    while (grade && strength < least_strengths[grade])
        grade--;
    return grade;
}

static void note(guess_tally *t, bool is_hit) {
    *t = (guess_tally){MEMORY * t->hits + is_hit, MEMORY * t->tries + 1};
}

static double share_of_hits(guess_tally t, double usual) {
    return (t.hits + PRIOR_TRIES * usual) / (t.tries + PRIOR_TRIES);
}

/* Draft models differ so much that each grade learns from the others too. */
static double chance_in(const draft *d, draft_source source, int32_t grade) {
    double usual = usual_chances[source][grade];
    if (source == FROM_MODEL)
        usual = (2 * usual + draft_model_chance(d)) / 3;
    return share_of_hits(d->tallies[source][grade], usual);
}

static void learn_of_model(draft *d, const int32_t *news, int32_t count) {
    bool is_hit = true;
    for (int32_t i = 0; is_hit && i < MIN(d->offered, count); i++) {
        is_hit = news[i] == d->guesses[i].token;
        note(&d->tallies[FROM_MODEL][d->guesses[i].grade], is_hit);
        note(&d->model_tally, is_hit);
    }
}

static void learn_of_token(draft *d, const int32_t *text, int32_t position) {
    lookup *l = &d->lookup;
    if (l->strength)
        note(&d->tallies[FROM_TEXT][grade_of_strength(l->strength)], text[l->source] == text[position]);
    lookup_advance(l, text, position + 1);
    for (draft_source source = 0; source < DRAFT_SOURCES; source++)
        d->credit[source] = MIN(d->credit[source] + ALLOWANCE, MOST_CREDIT);
    if (l->strength && l->strength % PROVEN_STRENGTH == 0)
        d->credit[FROM_TEXT] = MAX(d->credit[FROM_TEXT], first_credit[FROM_TEXT]);
}

void draft_begin(draft *d, draft_subject subject) {
    int32_t known = d->subject.count;
    if (!known) {
        known = subject.count;
        lookup_advance(&d->lookup, subject.text, known);
        memcpy(d->credit, first_credit, sizeof d->credit);
    }
    if (d->source == FROM_MODEL)
        learn_of_model(d, subject.text + known, subject.count - known);
    for (; known < subject.count; known++)
        learn_of_token(d, subject.text, known);
    d->subject = subject;
    d->offered = d->length = d->accepted = 0;
}

double draft_text_chance(const draft *d) {
    return d->lookup.strength ? chance_in(d, FROM_TEXT, grade_of_strength(d->lookup.strength)) : 0;
}

double draft_model_chance(const draft *d) {
    return share_of_hits(d->model_tally, USUAL_MODEL_CHANCE);
}

/* A text that repeats with a short period copies from the draft itself. */
int32_t draft_text_guess(const draft *d) {
    return d->subject.text[d->lookup.source + d->offered];
}

static void offer(draft *d, draft_source source, int32_t token, int32_t grade) {
    double so_far = d->offered ? d->guesses[d->offered - 1].chance : 1;
    d->source = source;
    d->subject.text[d->subject.count + d->offered] = token;
    d->guesses[d->offered++] = (guess){token, grade, so_far * chance_in(d, source, grade)};
}

void draft_offer_text(draft *d) {
    offer(d, FROM_TEXT, draft_text_guess(d), grade_of_strength(d->lookup.strength + d->offered));
}

void draft_offer_model(draft *d, int32_t token, double probability) {
    d->model_asked = d->subject.count;
    offer(d, FROM_MODEL, token, MIN((int32_t)(probability * GRADES), GRADES - 1));
}

double draft_expected(const draft *d, int32_t length) {
    double tokens = 1;
    for (int32_t i = 0; i < length; i++)
        tokens += d->guesses[i].chance;
    return tokens;
}

bool draft_accepts(draft *d, int32_t token) {
    if (d->accepted == d->length || token != d->guesses[d->accepted].token)
        return false;
    d->accepted++;
    d->counts.accepted++;
    return true;
}

void draft_end(draft *d, int32_t rereads) {
    d->credit[d->source] += d->accepted - d->stake - rereads * d->reread;
}
