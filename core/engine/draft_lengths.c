/* How many guesses a step verifies. They join in order of what they promise, and the best point on the way is
 * kept. The measure is the geometric mean of the replies' speeds, since one reply's draft delays them all. */
#include "engine/draft.h"

#include <math.h>

typedef struct {
    draft *const *drafts;
    int32_t count, rows;
    const step_costs *costs;
    double plain;
    int32_t lengths[SHORT_OUTPUTS];
    double seconds[SHORT_OUTPUTS]; /* that each draft adds to the step */
} trial_step;

double drafts_plain_step(draft *const *drafts, int32_t count, const step_costs *costs) {
    double seconds = costs->passes[count];
    for (int32_t i = 0; i < count; i++)
        seconds += step_costs_attention(costs, 1, drafts[i]->subject.count);
    return seconds;
}

static double next_guess_seconds(const trial_step *t, int32_t index) {
    int32_t length = t->lengths[index];
    return step_costs_added(t->costs, t->rows, 1 + length, t->drafts[index]->subject.count) +
           (length ? 0 : t->costs->snapshot);
}

/* The draft whose next guess raises its yield by the greatest factor, and which can afford it; or -1. */
static int32_t most_promising(const trial_step *t) {
    int32_t found = -1;
    double best = 0;
    for (int32_t i = 0; i < t->count; i++) {
        const draft *d = t->drafts[i];
        int32_t length = t->lengths[i];
        if (length == d->offered ||
            t->seconds[i] + next_guess_seconds(t, i) > d->credit[d->source] * t->plain)
            continue;
        double promise = d->guesses[length].chance / draft_expected(d, length);
        if (promise > best) {
            best = promise;
            found = i;
        }
    }
    return found;
}

static double reread_seconds(const trial_step *t, const draft *d) {
    return t->costs->snapshot > 0 ? step_costs_added(t->costs, t->count, 1, d->subject.count) : 0;
}

/* After a miss a recurrent state goes back to its snapshot, and the next step reads the good tokens again. */
static double expected_undoing(const trial_step *t, const draft *d, int32_t length) {
    double whole = length ? d->guesses[length - 1].chance : 1;
    return (1 - whole) * t->costs->snapshot +
           (draft_expected(d, length) - whole * (length + 1)) * reread_seconds(t, d);
}

static double speedup(const trial_step *t) {
    double product = 1, seconds = t->plain;
    for (int32_t i = 0; i < t->count; i++) {
        product *= draft_expected(t->drafts[i], t->lengths[i]);
        seconds += t->seconds[i] + expected_undoing(t, t->drafts[i], t->lengths[i]);
    }
    return pow(product, 1.0 / t->count) * t->plain / seconds;
}

static void adopt(const trial_step *t) {
    for (int32_t i = 0; i < t->count; i++) {
        draft *d = t->drafts[i];
        d->length = t->lengths[i];
        d->stake = t->seconds[i] / t->plain;
        d->reread = reread_seconds(t, d) / t->plain;
    }
}

void drafts_choose(draft *const *drafts, int32_t count, int32_t room, const step_costs *costs) {
    trial_step t = {drafts, count, count, costs, .plain = drafts_plain_step(drafts, count, costs)};
    double best = 1;
    for (int32_t next; t.rows < MIN(costs->rows, count + room) && (next = most_promising(&t)) >= 0;) {
        t.seconds[next] += next_guess_seconds(&t, next);
        t.lengths[next]++;
        t.rows++;
        double gain = speedup(&t);
        if (gain > best) {
            best = gain;
            adopt(&t);
        }
    }
}
