/* A step is one pass with a token of every stream, in which short prompts or else drafts ride along. Any
 * other prompt is read in background passes, whose layers take turns with the steps. */
#include "engine/scheduler.h"

#include "base/clock.h"
#include "config/options.h"
#include "engine/engine.h"

#include <stdlib.h>

enum {
    DEFAULT_RUNNING = 5, /* three agents, and two requests on the side */
    /* Slots beyond those, for idle conversations. Windows and recurrent states take memory for each. */
    SPARE_SLOTS = 11,
    SPARE_COSTLY_SLOTS = 1,
    SHORT_PROMPT = 256, /* never waits for a background pass to end */
};

/* On a GPU a layer's cost hardly falls with its tokens, as it may be that of uploading its experts. */
#define GPU_PAUSE_SECONDS 0.25

bool scheduler_init(scheduler *s, const sluice_model *model, const sluice_vocab *vocab,
                    const sluice_config *config, sluice_error *err) {
    const char *given = config_given(config, setting_named("parallel"), NULL);
    *s =
        (scheduler){.vocab = vocab,
                    .width = model->info.logits,
                    .most_running = given && strcmp(given, "auto") != 0 ? config->parallel : DEFAULT_RUNNING};
    sluice_config with_spares = *config;
    with_spares.parallel =
        s->most_running + (engine_needs_snapshots(model) ? SPARE_COSTLY_SLOTS : SPARE_SLOTS);
    if (!speculator_init(&s->speculator, model, vocab, &with_spares, err))
        return false;
    s->engine = s->speculator.engine;
    s->info = sluice_engine_describe(s->engine);
    s->most_running = MIN(s->most_running, s->info->short_chunk);
    s->pace.least_pause = engine_uses_gpu(s->engine) ? GPU_PAUSE_SECONDS : 0;
    size_t most = (size_t)s->most_running;
    s->inputs = allocate(most, sizeof *s->inputs, err);
    s->stepping = allocate(most, sizeof(sluice_job *), err);
    s->drafts = allocate(most, sizeof(draft *), err);
    s->logits =
        allocate(MAX(most, (size_t)s->speculator.costs.rows) * (size_t)s->width, sizeof *s->logits, err);
    s->pass.logits = allocate((size_t)s->width, sizeof *s->pass.logits, err);
    return s->inputs && s->stepping && s->drafts && s->logits && s->pass.logits &&
           slots_init(&s->slots, s->engine, model, config, err);
}

void scheduler_free(scheduler *s) {
    slots_free(&s->slots);
    speculator_free(&s->speculator);
    free(s->inputs);
    free(s->stepping);
    free(s->drafts);
    free(s->logits);
    free(s->pass.logits);
}

void scheduler_add(scheduler *s, sluice_job *jobs) {
    sluice_job **end = &s->jobs;
    while (*end)
        end = &(*end)->next;
    *end = jobs;
    s->may_admit |= jobs != NULL;
}

/* Whether the job has tokens for the next pass. */
static bool is_ready(const scheduler *s, const sluice_job *job) {
    return job->slot != NO_SLOT && !job->has_ended && job != s->pass.job &&
           !slots_left_to_restore(&s->slots, job->slot);
}

static bool is_stream(const scheduler *s, const sluice_job *job) {
    return is_ready(s, job) && job->text.count > job->prompt_count &&
           tokens_unread(s, job) <= 1 + job->rereads;
}

static int32_t count_streams(const scheduler *s) {
    int32_t count = 0;
    for (const sluice_job *job = s->jobs; job; job = job->next)
        count += is_stream(s, job);
    return count;
}

/* Where the job's next input must end. A step keeps a recurrent state only at its end. A background pass can
 * stop on the way, but it too ends where the reply opens, since the next turn goes back there most often. */
static int32_t input_end(const scheduler *s, const sluice_job *job, bool is_step) {
    int32_t from = job->text.count - tokens_unread(s, job), end = job->text.count;
    for (int32_t i = 0; s->slots.is_recurrent && i < job->mark_count; i++)
        if (job->marks[i] > from && (is_step || job->marks[i] == job_lasting_length(job)))
            end = MIN(end, job->marks[i]);
    return end;
}

/* Passes are of equal size, since a short last one would read all the weights for a few tokens. */
static int32_t next_count(const scheduler *s, const sluice_job *job, int32_t most, bool is_step) {
    int32_t left = input_end(s, job, is_step) - (job->text.count - tokens_unread(s, job));
    return howmany(left, howmany(left, most));
}

static sluice_input next_input(const scheduler *s, const sluice_job *job, int32_t count, float *logits) {
    int32_t from = job->text.count - tokens_unread(s, job);
    return (sluice_input){.sequence = job->slot,
                          .tokens = job->text.tokens + from,
                          .count = (size_t)count,
                          .outputs = from + count == job->text.count && job->text.count < job->most_count,
                          .logits = logits};
}

/* Brings the job's figures and the service's up to date. `in_flight` tokens are partly read. */
static void account(scheduler *s, sluice_job *job, double in_flight) {
    job_figures *f = &job->figures, before = *f;
    double now = clock_seconds();
    if (job->first_token > 0) {
        f->reply_seconds = now - job->first_token;
    } else {
        int32_t read = job->text.count - tokens_unread(s, job);
        f->computed = MAX(f->computed, read - f->reused);
        f->done = MAX(f->done, (read + in_flight) / job->prompt_count);
        f->prompt_seconds = now - job->started;
    }
    s->status.prompt_computed += (uint64_t)(f->computed - before.computed);
    s->status.prompt_seconds += f->prompt_seconds - before.prompt_seconds;
    s->status.reply_seconds += f->reply_seconds - before.reply_seconds;
}

static void continue_reply(scheduler *s, sluice_job *job, const float *logits) {
    sluice_error err;
    pick picked = {.token = NO_TOKEN};
    if (job->first_token == 0)
        job->first_token = clock_seconds();
    bool ok = job->text.count == job->most_count ||
              picker_next(&job->picker, logits, job->text.tokens, (size_t)job->text.count, &picked, &err);
    if (ok && picked.token != NO_TOKEN) {
        s->status.generated++;
        if (sluice_token_ends_generation(s->vocab, picked.token)) {
            job_end(job, SLUICE_EVENT_ENDED, &picked, NULL);
            return;
        }
        transcript_append(&job->text, &picked.token, 1);
        ok = job_post(job, &picked, &err);
    }
    if (!ok)
        job_end(job, SLUICE_EVENT_FAILED, NULL, &err);
    else if (picked.token == NO_TOKEN || job->text.count == job->most_count)
        job_end(job, SLUICE_EVENT_LENGTH, NULL, NULL);
}

/* The engine has read `count` more of the job's tokens. */
static void finish_input(scheduler *s, sluice_job *job, int32_t count, const float *logits) {
    s->may_admit |= tokens_unread(s, job) > 1;
    job->rereads = 0;
    slots_note_pass(&s->slots, job->slot, &job->text, count, job->marks, job->mark_count);
    account(s, job, 0);
    if (tokens_unread(s, job))
        job_publish(job);
    else
        continue_reply(s, job, logits);
}

/* The same for its last token and a draft, each with a row of logits. */
static void finish_draft(scheduler *s, sluice_job *job, const float *logits) {
    draft *d = &job->draft;
    account(s, job, 0);
    do {
        job->figures.drafts = d->counts;
        continue_reply(s, job, logits + (size_t)d->accepted * s->width);
    } while (!job->has_ended && draft_accepts(d, job->text.tokens[job->text.count - 1]));
    job->rereads = speculator_settle(&s->speculator, d);
    int32_t kept = 1 + d->accepted - job->rereads;
    if (kept > 0)
        slots_note_pass(&s->slots, job->slot, &job->text, kept, job->marks, job->mark_count);
    else
        slots_abandon_pass(&s->slots, job->slot);
}

static void fail_input(scheduler *s, sluice_job *job, const sluice_error *cause) {
    slots_clear(&s->slots, job->slot);
    job_end(job, SLUICE_EVENT_FAILED, NULL, cause);
}

typedef struct {
    size_t inputs;
    int32_t streams, riders;
} step;

static int32_t add_to_step(scheduler *s, step *next, sluice_job *job, int32_t most) {
    size_t index = next->inputs++;
    s->stepping[index] = job;
    s->inputs[index] =
        next_input(s, job, next_count(s, job, most, true), s->logits + index * (size_t)s->width);
    return (int32_t)s->inputs[index].count;
}

/* A prompt rides if it fits one step, or if it would wait longer for the background than it takes. */
static step plan_step(scheduler *s) {
    step next = {0};
    for (sluice_job *job = s->jobs; job; job = job->next)
        if (is_stream(s, job)) {
            add_to_step(s, &next, job, 1 + job->rereads);
            next.streams++;
        }
    int32_t room = pace_riders(&s->pace, next.streams, s->info->short_chunk - next.streams);
    double longest = s->pass.job ? MAX(SHORT_PROMPT, s->pass.tokens * (1 - s->pass.done)) : room;
    for (sluice_job *job = s->jobs; job && next.riders < room; job = job->next)
        if (is_ready(s, job) && !is_stream(s, job) && tokens_unread(s, job) <= longest)
            next.riders += add_to_step(s, &next, job, room - next.riders);
    return next;
}

/* A recurrent state is kept at the end of each page, so a step of it must not pass one. */
static int32_t most_drafted(const scheduler *s, const sluice_job *job) {
    int32_t count = job->text.count, end = job->most_count - 1;
    if (s->slots.is_recurrent)
        end = MIN(end, roundup(count, SLUICE_PAGE_TOKENS));
    return job->rereads ? 0 : end - count;
}

/* Drafts may take the room in the KV cache that no running job has a claim on. */
static void add_drafts(scheduler *s, int32_t streams) {
    int32_t room = s->info->context;
    for (const sluice_job *job = s->jobs; job; job = job->next)
        room -= job->slot == NO_SLOT ? 0 : job->text.count;
    for (int32_t i = 0; i < streams; i++) {
        sluice_job *job = s->stepping[i];
        s->drafts[i] = &job->draft;
        draft_begin(&job->draft, (draft_subject){job->slot, job->text.tokens, job->text.count,
                                                 most_drafted(s, job), job->picker.sampler});
    }
    speculator_propose(&s->speculator, s->drafts, streams, room);
    float *logits = s->logits;
    for (int32_t i = 0; i < streams; i++) {
        sluice_input *input = &s->inputs[i];
        input->count += (size_t)s->drafts[i]->length;
        input->outputs += (size_t)s->drafts[i]->length;
        input->logits = logits;
        logits += input->outputs * (size_t)s->width;
    }
}

static void run_step(scheduler *s, step next) {
    sluice_error err;
    if (!next.riders)
        add_drafts(s, next.streams);
    size_t tokens = 0;
    for (size_t i = 0; i < next.inputs; i++)
        tokens += s->inputs[i].count;
    slots_make_room(&s->slots, (int32_t)tokens);
    double start = clock_seconds();
    bool ok = sluice_engine_eval(s->engine, s->inputs, next.inputs, &err);
    pace_note_step(&s->pace, next.riders, clock_seconds() - start);
    /* The device may have dropped work that it had queued for the background too. */
    if (!ok && s->pass.job)
        admission_abandon_pass(s);
    for (size_t i = 0; i < next.inputs; i++)
        if (!ok)
            fail_input(s, s->stepping[i], &err);
        else if (s->inputs[i].outputs > 1)
            finish_draft(s, s->stepping[i], s->inputs[i].logits);
        else
            finish_input(s, s->stepping[i], (int32_t)s->inputs[i].count, s->inputs[i].logits);
}

static int32_t pass_rank(const scheduler *s, const sluice_job *job) {
    return tokens_unread(s, job) >> MIN(job->passed_over / 2, 30);
}

/* The shortest prompt that does not fit a step goes first; one that has waited counts as shorter. */
static void begin_pass(scheduler *s) {
    int32_t streams = count_streams(s),
            riders = pace_riders(&s->pace, streams, s->info->short_chunk - streams);
    sluice_job *chosen = NULL;
    for (sluice_job *job = s->jobs; job; job = job->next) {
        if (!is_ready(s, job) || is_stream(s, job) || tokens_unread(s, job) <= riders)
            continue;
        job->passed_over++;
        if (!chosen || pass_rank(s, job) < pass_rank(s, chosen))
            chosen = job;
    }
    if (!chosen)
        return;
    sluice_error err;
    int32_t count = next_count(s, chosen, pace_pass(&s->pace, streams, s->info->chunk), false);
    count = slots_plan_stops(&s->slots, chosen->slot, count, chosen->marks, chosen->mark_count);
    sluice_input input = next_input(s, chosen, count, s->pass.logits);
    chosen->passed_over = 0;
    slots_make_room(&s->slots, (int32_t)input.count);
    sluice_engine_snapshot(s->engine, chosen->slot); /* for a cancel to go back to */
    if (!sluice_engine_begin(s->engine, &input, &err)) {
        fail_input(s, chosen, &err);
        return;
    }
    engine_set_stops(s->engine, s->slots.stops, s->slots.stop_count);
    s->pass = (background_pass){chosen, (int32_t)input.count, 0, streams > 0, s->pass.logits};
    pace_begin_pass(&s->pace);
}

/* A pass that was sized for an idle machine would hold up a stream that has begun since, so it goes on in
 * pieces. */
static int32_t piece_tokens(const scheduler *s) {
    bool is_in_the_way = !s->pass.is_paced && count_streams(s) && pace_pass_is_too_large(&s->pace);
    return is_in_the_way ? pace_pass(&s->pace, true, s->pass.tokens) : 0;
}

static void advance_pass(scheduler *s) {
    sluice_error err;
    sluice_job *job = s->pass.job;
    int32_t piece = piece_tokens(s);
    engine_set_pieces(s->engine, piece);
    double start = clock_seconds();
    if (!sluice_engine_advance(s->engine, &s->pass.done, &err)) {
        s->pass.job = NULL;
        fail_input(s, job, &err);
        return;
    }
    if (!piece)
        pace_note_layer(&s->pace, s->pass.tokens, clock_seconds() - start);
    if (s->pass.done < 1) {
        account(s, job, s->pass.done * s->pass.tokens);
        job_publish(job);
        return;
    }
    s->pass.job = NULL;
    finish_input(s, job, s->pass.tokens, s->pass.logits);
}

/* The one with least left. */
static sluice_job *find_restoring(const scheduler *s) {
    sluice_job *found = NULL;
    int32_t least = INT32_MAX;
    for (sluice_job *job = s->jobs; job; job = job->next) {
        int32_t left = job->slot == NO_SLOT ? 0 : slots_left_to_restore(&s->slots, job->slot);
        if (left && left < least) {
            least = left;
            found = job;
        }
    }
    return found;
}

bool scheduler_turn(scheduler *s) {
    admission_review(s);
    if (!s->pass.job)
        begin_pass(s);
    sluice_job *restoring = find_restoring(s);
    step next = plan_step(s);
    if (next.inputs && !((restoring || s->pass.job) && pace_background_is_due(&s->pace))) {
        run_step(s, next);
    } else if (restoring || s->pass.job) {
        double start = clock_seconds();
        if (restoring)
            admission_restore(s, restoring);
        else
            advance_pass(s);
        pace_note_background(&s->pace, next.inputs, clock_seconds() - start);
    }
    return slots_save_some(&s->slots) || s->jobs;
}

void scheduler_stop(scheduler *s, const sluice_error *cause, double deadline) {
    for (sluice_job *job = s->jobs; job; job = job->next)
        if (!job->has_ended)
            job_end(job, SLUICE_EVENT_FAILED, NULL, cause);
    admission_review(s);
    slots_save_all(&s->slots, deadline);
}
