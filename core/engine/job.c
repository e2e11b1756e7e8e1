#include "engine/job.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>

static bool check_prompt(const sluice_request *r, int32_t logits, int32_t context, sluice_error *err) {
    if (!r->count)
        return FAIL(err, "the prompt has no tokens");
    if (r->count >= (size_t)context)
        return FAIL(
            err,
            "the prompt is too long: %zu tokens leave no room in a context of %d; shorten it or raise -c",
            r->count, context);
    for (size_t i = 0; i < r->count; i++)
        if (r->tokens[i] < 0 || r->tokens[i] >= logits)
            return FAIL(err, "token %d is outside the model's %d", r->tokens[i], logits);
    for (size_t i = 0; i < r->message_count; i++)
        if (r->message_starts[i] > r->count || (i && r->message_starts[i] < r->message_starts[i - 1]))
            return FAIL(err, "the messages' starts must rise, and lie within the prompt");
    return true;
}

static bool copy_prompt(sluice_job *job, const sluice_request *r, int32_t context, sluice_error *err) {
    job->prompt_count = (int32_t)r->count;
    int32_t room = context - job->prompt_count;
    job->most_count = job->prompt_count + (r->most_tokens < 0 ? room : MIN(r->most_tokens, room));
    job->message_starts = allocate(r->message_count, sizeof *job->message_starts, err);
    if (!job->message_starts || !transcript_init(&job->text, job->most_count, err))
        return false;
    transcript_append(&job->text, r->tokens, job->prompt_count);
    for (; job->message_count < r->message_count; job->message_count++)
        job->message_starts[job->message_count] = r->message_starts[job->message_count];
    return true;
}

sluice_job *job_new(const sluice_request *request, const lexicon *words, int32_t logits, int32_t context,
                    sluice_error *err) {
    sluice_job *job = check_prompt(request, logits, context, err) ? allocate(1, sizeof *job, err) : NULL;
    if (!job)
        return NULL;
    job->most_reused = request->no_reuse ? 0 : INT32_MAX;
    job->slot = NO_SLOT;
    job->mailbox = (monitor)MONITOR_INITIALIZER;
    atomic_init(&job->references, 1);
    if (copy_prompt(job, request, context, err) && picker_init(&job->picker, words, request, err))
        return job;
    job_release(job);
    return NULL;
}

void job_release(sluice_job *job) {
    if (atomic_fetch_sub(&job->references, 1) > 1)
        return;
    transcript_free(&job->text);
    picker_free(&job->picker);
    buffer_free(&job->picks);
    free(job->message_starts);
    free(job);
}

int32_t job_message_at(const sluice_job *job, int32_t token) {
    size_t begun = 0;
    while (begun < job->message_count && job->message_starts[begun] <= (uint32_t)token)
        begun++;
    return job->message_count ? (int32_t)MAX(begun, 1) - 1 : -1;
}

/* Templates rewrite a reply once it is history, and with it the opening that asked for it. A plain text's
 * last word may be tokenized differently once more follows. */
int32_t job_lasting_length(const sluice_job *job) {
    enum { LONGEST_OPENING = 32, LAST_WORD = 4 };
    int32_t opening = job->message_count ? (int32_t)job->message_starts[job->message_count - 1] : 0;
    if (opening && job->prompt_count - opening <= LONGEST_OPENING)
        return MIN(opening, job->prompt_count - 1);
    return job->prompt_count > SLUICE_PAGE_TOKENS ? job->prompt_count - LAST_WORD : job->prompt_count - 1;
}

static size_t pick_bytes(size_t ranks) {
    return offsetof(pick, ranks.best) + ranks * sizeof(sluice_token_value);
}

void job_publish(sluice_job *job) {
    monitor_enter(&job->mailbox);
    job->published = job->figures;
    monitor_leave(&job->mailbox);
}

bool job_post(sluice_job *job, const pick *picked, sluice_error *err) {
    monitor_enter(&job->mailbox);
    if (job->picks_read == job->picks.size)
        job->picks_read = job->picks.size = 0;
    bool ok = buffer_append(&job->picks, picked, pick_bytes(picked->ranks.count), err);
    job->published = job->figures;
    monitor_leave_changed(&job->mailbox);
    return ok;
}

void job_end(sluice_job *job, sluice_event_kind ending, const pick *picked, const sluice_error *cause) {
    job->has_ended = true;
    monitor_enter(&job->mailbox);
    job->ending = ending;
    job->published = job->figures;
    if (picked)
        job->last_pick = *picked;
    if (cause)
        job->error = *cause;
    monitor_leave_changed(&job->mailbox);
}

static size_t read_pick(const void *bytes, sluice_event *event) {
    pick picked;
    memcpy(&picked, bytes, pick_bytes(0));
    event->token = picked.token;
    event->logprob = picked.logprob;
    event->best_count = (int32_t)picked.ranks.count;
    memcpy(event->best, (const char *)bytes + pick_bytes(0), picked.ranks.count * sizeof *event->best);
    return pick_bytes(picked.ranks.count);
}

static bool has_event(const sluice_job *job) {
    return job->picks_read < job->picks.size || job->ending != SLUICE_EVENT_NOTHING;
}

void sluice_job_next(sluice_job *job, double seconds, sluice_event *event, sluice_error *err) {
    double deadline = clock_seconds() + seconds;
    monitor_enter(&job->mailbox);
    for (bool waits = seconds > 0; waits && !has_event(job);)
        waits = monitor_wait_until(&job->mailbox, deadline);
    *event = (sluice_event){.kind = job->ending,
                            .token = NO_TOKEN,
                            .prompt_reused = job->published.reused,
                            .prompt_computed = job->published.computed,
                            .prompt_done = job->published.done,
                            .prompt_seconds = job->published.prompt_seconds,
                            .reply_seconds = job->published.reply_seconds};
    if (job->picks_read < job->picks.size) {
        event->kind = SLUICE_EVENT_TOKEN;
        job->picks_read += read_pick(job->picks.data + job->picks_read, event);
    } else if (job->ending == SLUICE_EVENT_ENDED) {
        read_pick(&job->last_pick, event);
    } else if (job->ending == SLUICE_EVENT_FAILED) {
        *err = job->error;
    }
    monitor_leave(&job->mailbox);
}

sluice_draft_counts sluice_job_drafts(sluice_job *job) {
    monitor_enter(&job->mailbox);
    sluice_draft_counts counts = job->published.drafts;
    monitor_leave(&job->mailbox);
    return counts;
}

/* The service's thread looks at every job between any two steps, and never sleeps while it has one. */
void sluice_job_close(sluice_job *job) {
    if (!job)
        return;
    atomic_store(&job->is_closed, true);
    job_release(job);
}
