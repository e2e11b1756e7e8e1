/* Jobs start in order of arrival as slots and room in the KV cache allow. A running job has a claim on room
 * for its text so far, and no more; when replies outgrow the cache, the youngest job goes back to the queue.
 * So the oldest always gets to its end. */
#include "base/clock.h"
#include "base/log.h"
#include "engine/scheduler.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    HEADROOM = 256,       /* for each reply when a job starts, so that it is not sent back at once */
    MOST_OVERTAKERS = 16, /* of a job that waits for room */
    WORTH_WAITING = 64,   /* tokens that a running job is about to compute for a queued one too */
    CLOSEST_MARKS = 16,
};

void admission_abandon_pass(scheduler *s) {
    slots_abandon_pass(&s->slots, s->pass.job->slot);
    s->pass.job = NULL;
}

static void give_up_slot(scheduler *s, sluice_job *job) {
    s->may_admit = true;
    if (job->slot == NO_SLOT)
        return;
    if (s->pass.job == job)
        admission_abandon_pass(s);
    slots_release(&s->slots, job->slot);
    job->slot = NO_SLOT;
}

static void remove_finished(scheduler *s) {
    for (sluice_job **link = &s->jobs, *job; (job = *link);) {
        if (!job->has_ended && !atomic_load(&job->is_closed)) {
            link = &job->next;
            continue;
        }
        *link = job->next;
        give_up_slot(s, job);
        picker_free(&job->picker);
        job_release(job);
    }
}

static void preempt(scheduler *s) {
    int32_t room = s->info->context;
    for (sluice_job *job = s->jobs; job; job = job->next) {
        if (job->slot == NO_SLOT)
            continue;
        if (job->text.count <= room) {
            room -= job->text.count;
            continue;
        }
        log_line(SLUICE_LOG_INFO,
                 "request %" PRIu64 " waits for room after %d tokens; a larger -c avoids that", job->number,
                 job->text.count);
        give_up_slot(s, job);
        job->most_reused = INT32_MAX;
    }
}

static void add_mark(sluice_job *job, int32_t position) {
    if (job->mark_count < MOST_MARKS)
        job->marks[job->mark_count++] = position;
}

/* A mark takes memory, so a prompt of very many messages gets one only
 * at some of them. */
static void mark_messages(sluice_job *job, int32_t from, int32_t end) {
    bool are_many = job_message_at(job, end - 1) - job_message_at(job, from) > MOST_MESSAGE_MARKS;
    int32_t spacing = MAX(CLOSEST_MARKS, are_many ? howmany(end - from, MOST_MESSAGE_MARKS) : 0);
    for (size_t i = 0; i < job->message_count; i++) {
        int32_t start = (int32_t)job->message_starts[i];
        if (start >= from + spacing && start < end)
            add_mark(job, from = start);
    }
}

static void plan_marks(const scheduler *s, sluice_job *job, reuse found) {
    int32_t lasting = job_lasting_length(job);
    job->mark_count = 0;
    add_mark(job, lasting);
    if (!s->slots.is_recurrent)
        add_mark(job, job->prompt_count - 1);
    if (!s->info->needs_snapshots)
        return;
    /* Where two texts have parted, a third is likely to. */
    if (found.shared >= found.length + WORTH_WAITING)
        add_mark(job, found.shared);
    mark_messages(job, found.length, lasting);
}

static void log_reuse(const sluice_job *job, reuse found) {
    int32_t end = MAX(found.shared, found.length), message = job_message_at(job, end);
    char where[32] = "";
    if (message >= 0)
        snprintf(where, sizeof where, ", in message %d", message);
    bool is_saved = found.length > found.shared;
    const char *relation = is_saved          ? "leaves the saved state"
                           : found.continues ? "continues the cache"
                                             : "diverges from the cache";
    log_line(found.continues && !is_saved ? SLUICE_LOG_DEBUG : SLUICE_LOG_INFO,
             "request %" PRIu64 " reuses %d of %d tokens: it %s at token %d%s", job->number, found.length,
             job->text.count, relation, end, where);
}

static void take_slot(scheduler *s, sluice_job *job) {
    reuse found;
    job->slot = slots_take(&s->slots, &job->text, job->most_reused, job_lasting_length(job), &found);
    job->passed_over = 0;
    plan_marks(s, job, found);
    if (job->most_reused)
        log_reuse(job, found);
    if (job->started == 0)
        job->started = clock_seconds();
    /* What a job finds again after it had to wait is its own work. */
    if (!job->figures.computed) {
        s->status.prompt_reused += (uint64_t)(found.length - job->figures.reused);
        job->figures.reused = found.length;
        job->figures.done = (double)found.length / job->prompt_count;
        job_publish(job);
    }
}

void admission_restore(scheduler *s, sluice_job *job) {
    if (!slots_restore(&s->slots, job->slot, &job->text, &job->most_reused)) {
        log_line(SLUICE_LOG_INFO, "request %" PRIu64 ": the saved state at token %d is damaged or gone",
                 job->number, job->most_reused + 1);
        give_up_slot(s, job);
    } else if (!slots_left_to_restore(&s->slots, job->slot)) {
        s->may_admit = true;
    }
}

/* Whether a running job is about to compute a beginning of this one's prompt, which can then be copied. */
static bool awaits_another(const scheduler *s, const sluice_job *job) {
    for (sluice_job *other = s->jobs; job->most_reused && other; other = other->next) {
        if (other->slot == NO_SLOT || tokens_unread(s, other) <= 1)
            continue;
        int32_t shared = MIN(transcript_shared(&job->text, &other->text), job_lasting_length(job));
        int32_t gain = shared - (other->text.count - tokens_unread(s, other));
        /* The shared tokens are there only once their whole pass is. */
        if (gain < WORTH_WAITING || 2 * gain < MIN(tokens_unread(s, other), gain + s->info->chunk))
            continue;
        bool is_marked = !s->info->needs_snapshots;
        for (int32_t i = 0; i < other->mark_count; i++)
            is_marked |= other->marks[i] <= shared && other->marks[i] > shared - CLOSEST_MARKS;
        if (!is_marked)
            add_mark(other, shared);
        return true;
    }
    return false;
}

static int32_t claim(const scheduler *s, const sluice_job *job) {
    return MIN(job->most_count, job->text.count + MIN(HEADROOM, s->info->context / 16));
}

/* While a long prompt is being read another could only wait, so the last place is kept for short ones. */
static bool would_block_short_ones(const scheduler *s, const sluice_job *job, int32_t free_places) {
    for (const sluice_job *other = s->jobs; free_places == 1 && job->text.count > s->info->chunk && other;
         other = other->next)
        if (other->slot != NO_SLOT && tokens_unread(s, other) > s->info->chunk)
            return true;
    return false;
}

static void admit(scheduler *s) {
    int32_t room = s->info->context, free_places = s->most_running;
    for (const sluice_job *job = s->jobs; job; job = job->next)
        if (job->slot != NO_SLOT) {
            room -= claim(s, job);
            free_places--;
        }
    sluice_job *blocked = NULL;
    for (sluice_job *job = s->jobs; job && free_places; job = job->next) {
        if (blocked && blocked->passed_over >= MOST_OVERTAKERS)
            break;
        if (job->slot != NO_SLOT)
            continue;
        if (claim(s, job) > room) {
            blocked = blocked ? blocked : job;
        } else if (!would_block_short_ones(s, job, free_places) && !awaits_another(s, job)) {
            take_slot(s, job);
            room -= claim(s, job);
            free_places--;
            if (blocked)
                blocked->passed_over++;
        }
    }
}

void admission_review(scheduler *s) {
    remove_finished(s);
    preempt(s);
    if (s->may_admit)
        admit(s);
    s->may_admit = false;
    s->status.queued = s->status.running = 0;
    for (const sluice_job *job = s->jobs; job; job = job->next)
        ++*(job->slot == NO_SLOT ? &s->status.queued : &s->status.running);
    s->status.tokens_held = s->slots.sequences->held;
}
