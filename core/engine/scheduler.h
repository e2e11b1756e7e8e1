/* Decides what the engine does next for a service's jobs, and does it. One thread uses all of this. */
#ifndef SLUICE_ENGINE_SCHEDULER_H
#define SLUICE_ENGINE_SCHEDULER_H

#include "engine/job.h"
#include "engine/pace.h"
#include "engine/slots.h"
#include "engine/speculator.h"

/* The background pass under way. */
typedef struct {
    sluice_job *job; /* NULL if there is none */
    int32_t tokens;
    double done;
    bool is_paced; /* it was sized to leave streams their turns */
    float *logits;
} background_pass;

typedef struct {
    speculator speculator;
    sluice_engine *engine; /* the speculator's */
    const sluice_engine_info *info;
    const sluice_vocab *vocab;
    int32_t width; /* of a row of logits */
    int32_t most_running;
    slots slots;
    pace pace;
    sluice_job *jobs; /* queued and running, oldest first */
    bool may_admit;   /* something has changed since the queue was last looked at */
    background_pass pass;
    /* The step being made: room for most_running of each. */
    sluice_input *inputs;
    sluice_job **stepping;
    draft **drafts;
    float *logits;                /* and for the rows of drafts */
    sluice_service_status status; /* but for `requests` and `stalled_seconds` */
} scheduler;

/* Call scheduler_free even after a failure. */
bool scheduler_init(scheduler *s, const sluice_model *model, const sluice_vocab *vocab,
                    const sluice_config *config, sluice_error *err);
void scheduler_free(scheduler *s);
/* Takes over a reference to each job of a list. */
void scheduler_add(scheduler *s, sluice_job *jobs);
/* One step, one layer or some copying. False if there was nothing to do. */
bool scheduler_turn(scheduler *s);
/* Fails every job, and saves what it can before the deadline. */
void scheduler_stop(scheduler *s, const sluice_error *cause, double deadline);

/* admission.c: which jobs have a slot. */

/* The tokens of a running job's text that the engine has yet to read. */
static inline int32_t tokens_unread(const scheduler *s, const sluice_job *job) {
    return job->text.count - s->slots.each[job->slot].text.count;
}

/* Removes the jobs that ended or were closed, makes those wait that no longer fit, and starts those that do.
 */
void admission_review(scheduler *s);
/* Copies some more of the state that a job resumes from. */
void admission_restore(scheduler *s, sluice_job *job);
void admission_abandon_pass(scheduler *s);

#endif
