/* A job: a request, how far it has come, and the events that its client has yet to read. The client and the
 * service each hold a reference. */
#ifndef SLUICE_ENGINE_JOB_H
#define SLUICE_ENGINE_JOB_H

#include "base/monitor.h"
#include "engine/draft.h"
#include "engine/picker.h"
#include "engine/slots.h"

#include <stdatomic.h>

enum { MOST_MESSAGE_MARKS = 32, MOST_MARKS = MOST_MESSAGE_MARKS + 3 };

typedef struct {
    int32_t reused, computed;
    double done;
    double prompt_seconds, reply_seconds;
    sluice_draft_counts drafts;
} job_figures;

struct sluice_job {
    /* The service's thread has these to itself. */
    sluice_job *next;
    uint64_t number;
    transcript text; /* the prompt, then the reply */
    int32_t prompt_count;
    int32_t most_count; /* of the text */
    uint32_t *message_starts;
    size_t message_count;
    int32_t most_reused;
    picker picker;
    draft draft;
    int32_t rereads; /* tokens before the last that a recurrent model lost with a draft */
    int32_t slot;
    int32_t marks[MOST_MARKS]; /* where in the prompt its state is to be kept, in no order */
    int32_t mark_count;
    int32_t passed_over; /* by later jobs, in the queue or for a background pass */
    bool has_ended;
    double started, first_token; /* by the clock; 0 until then */
    job_figures figures;

    atomic_int references;
    atomic_bool is_closed;

    monitor mailbox; /* guards the rest */
    buffer picks;    /* each cut short after its ranks */
    size_t picks_read;
    job_figures published;
    sluice_event_kind ending; /* SLUICE_EVENT_NOTHING until then */
    pick last_pick;
    sluice_error error;
};

/* Checks and copies the request. `logits` is the model's number of tokens. */
sluice_job *job_new(const sluice_request *request, const lexicon *words, int32_t logits, int32_t context,
                    sluice_error *err);
void job_release(sluice_job *job);

/* The message that holds this token, counted from 0; -1 if the request named none. */
int32_t job_message_at(const sluice_job *job, int32_t token);
/* The part of the prompt that the conversation's next prompt is likely to start with. */
int32_t job_lasting_length(const sluice_job *job);

/* These show the client the figures too. */
void job_publish(sluice_job *job);
bool job_post(sluice_job *job, const pick *picked, sluice_error *err);
/* `picked` goes with SLUICE_EVENT_ENDED and `cause` with SLUICE_EVENT_FAILED. */
void job_end(sluice_job *job, sluice_event_kind ending, const pick *picked, const sluice_error *cause);

#endif
