/* Runs one generation: from the service's tokens, through the parser, to the dialect's events. */
#include "generation.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <time.h>

#define WAIT_SECONDS 0.1 /* between looks at the socket */

static void make_id(generation *g) {
    uint8_t random[ID_DIGITS / 2] = {0};
    if (getrandom(random, sizeof random, 0) != sizeof random)
        refuse_with(g->x, 500, NULL, "the system gives no random numbers");
    for (size_t i = 0; i < sizeof random; i++)
        snprintf(g->id + 2 * i, 3, "%02x", random[i]);
}

generation *generation_new(exchange *x, const dialect *d) {
    generation *g = calloc(1, sizeof *g);
    if (!g) {
        had_memory(x, false);
        return NULL;
    }
    *g = (generation){.x = x, .dialect = d, .created = time(NULL), .notes = json_object()};
    x->generation = g;
    if (x->server->generations++ >= MOST_GENERATIONS)
        refuse_with(x, 429, "server_busy", "the queue is full, with %d requests; try again shortly",
                    MOST_GENERATIONS);
    had_memory(x, g->notes);
    make_id(g);
    read_settings(g);
    return x->status ? NULL : g;
}

static void end(generation *g) {
    g->is_over = true;
    sluice_job_close(g->job);
    g->job = NULL;
}

/* Events with gaps are never sent. If even the error has one, the transfer is broken off instead. */
static void fail(generation *g) {
    end(g);
    if (g->x->lacked_memory)
        g->x->out.length = 0;
    g->x->lacked_memory = false;
    if (!g->streams)
        answer(g->x, describe_refusal(g->x));
    else if (g->dialect->fail)
        g->dialect->fail(g);
    else
        send_event(g->x, describe_refusal(g->x));
    if (g->x->lacked_memory)
        g->x->out.length = 0;
}

static void gather_request(generation *g) {
    sluice_request *request = &g->request;
    request->tokens = g->turn.tokens ? g->turn.tokens : tokens_in(&g->prompt);
    request->count = g->turn.tokens ? g->turn.count : count_tokens(&g->prompt);
    request->message_starts = g->turn.message_starts;
    request->message_count = g->turn.message_count;
    request->biases = (const sluice_token_value *)g->biases.data;
    request->bias_count = g->biases.length / sizeof(sluice_token_value);
    request->grammar = g->grammar ? g->grammar : g->turn.grammar;
}

/* Clients look for these words, and then shorten the conversation. */
static void refuse_overflow(generation *g) {
    size_t count = g->request.count, most = MIN((size_t)g->x->server->context, count - 1);
    refuse_with(g->x, 400, "context_length_exceeded",
                "prompt is too long: %zu tokens > %zu maximum. This model's maximum context length is %zu "
                "tokens.",
                count, most, most);
}

static bool submit(generation *g) {
    const server *s = g->x->server;
    sluice_error err;
    g->parser = sluice_parser_new(s->vocab, g->turn.form, g->stops, g->stop_count, &err);
    g->job = g->parser ? sluice_service_submit(s->service, &g->request, &err) : NULL;
    if (!g->job)
        refuse_with(g->x, s->is_stopping || is_lack_of_memory(&err) ? 503 : 400, NULL, "%s", err.message);
    return g->job;
}

void generation_begin(generation *g) {
    exchange *x = g->x;
    gather_request(g);
    if (!g->request.count)
        REFUSE(x, "the prompt is empty");
    if (x->status)
        return;
    bool overflows = g->request.count >= (size_t)x->server->context;
    if (overflows)
        refuse_overflow(g);
    g->has_begun = overflows ? g->streams && g->dialect->streams_overflow : submit(g);
    g->last_output = cli_seconds();
    if (!g->has_begun || !g->streams)
        return;
    x->content_type = "text/event-stream";
    g->dialect->open(g);
    if (x->status)
        fail(g);
}

static void end_part(generation *g) {
    if (g->streams && g->part_count && g->dialect->end_part)
        g->dialect->end_part(g, part_at(g, g->part_count - 1));
}

static bool begin_part(generation *g, const sluice_piece *piece) {
    end_part(g);
    part fresh = {.kind = piece->kind, .index = g->part_count, .call_index = g->call_count};
    snprintf(fresh.id, sizeof fresh.id, "%s%04zx", g->id, fresh.index);
    if (!add_bytes(g->x, &g->parts, &fresh, sizeof fresh))
        return false;
    part *p = part_at(g, g->part_count++);
    if (p->kind == SLUICE_PIECE_CALL) {
        g->call_count++;
        p->name = json_stringn(piece->text, piece->length);
        if (!had_memory(g->x, p->name))
            return false;
    }
    if (g->streams && g->dialect->begin_part)
        g->dialect->begin_part(g, p);
    return true;
}

static void take_piece(generation *g, const sluice_piece *piece) {
    bool continues =
        g->part_count && piece->kind != SLUICE_PIECE_CALL &&
        (piece->kind == SLUICE_PIECE_ARGUMENTS || piece->kind == part_at(g, g->part_count - 1)->kind);
    if ((!continues && !begin_part(g, piece)) || piece->kind == SLUICE_PIECE_CALL)
        return;
    part *p = part_at(g, g->part_count - 1);
    if (add_bytes(g->x, &p->text, piece->text, piece->length) && g->streams)
        g->dialect->extend_part(g, p, piece->text, piece->length);
}

static void take_pieces(generation *g) {
    sluice_piece piece;
    while (!g->x->status && sluice_parser_next(g->parser, &piece))
        take_piece(g, &piece);
    int32_t stop = sluice_parser_stopped(g->parser);
    g->stopped_by = stop < 0 ? NULL : g->stops[stop];
}

static void take_token(generation *g) {
    const sluice_event *event = &g->event;
    sluice_error err;
    token_record record = {{event->token, event->logprob}, MIN(event->best_count, g->request.logprobs)};
    if (!add_bytes(g->x, &g->records, &record, sizeof record) ||
        !add_bytes(g->x, &g->records, event->best, record_size(g) - sizeof record))
        return;
    g->token_count++;
    if (had_memory(g->x, sluice_parser_feed(g->parser, event->token, &err)))
        take_pieces(g);
    g->reasoning_tokens += g->part_count && part_at(g, g->part_count - 1)->kind == SLUICE_PIECE_REASONING;
}

static void finish(generation *g) {
    sluice_error err;
    end(g);
    if (had_memory(g->x, sluice_parser_finish(g->parser, &err)))
        take_pieces(g);
    if (g->x->status)
        return;
    g->was_cut =
        (g->event.kind == SLUICE_EVENT_LENGTH && !g->stopped_by) || sluice_parser_cut_call(g->parser);
    end_part(g);
    if (g->streams)
        g->dialect->close(g);
    else
        answer(g->x, g->dialect->whole(g));
}

/* Clients hang up on silence. White space may come before the JSON of a whole reply. */
static void keep_alive(generation *g) {
    double now = cli_seconds();
    if (!g->x->out.length && now - g->last_output < HEARTBEAT_SECONDS)
        return;
    g->last_output = now;
    if (g->x->out.length)
        return;
    if (g->streams)
        g->dialect->heartbeat(g);
    else
        send_text(g->x, "\n");
}

static void tell_progress(generation *g) {
    if (g->x->status || !g->wants_progress || g->event.prompt_done <= g->progress_sent)
        return;
    g->progress_sent = g->event.prompt_done;
    g->dialect->heartbeat(g);
}

void generation_advance(generation *g) {
    exchange *x = g->x;
    sluice_error err;
    sluice_job_next(g->job, WAIT_SECONDS, &g->event, &err);
    g->drafts = sluice_job_drafts(g->job);
    sluice_event_kind kind = g->event.kind;
    if (kind == SLUICE_EVENT_FAILED)
        refuse_with(x, x->server->is_stopping ? 503 : 500, NULL, "%s", err.message);
    tell_progress(g);
    if (kind == SLUICE_EVENT_TOKEN || kind == SLUICE_EVENT_ENDED)
        take_token(g);
    if (!x->status && (kind == SLUICE_EVENT_ENDED || kind == SLUICE_EVENT_LENGTH || g->stopped_by))
        finish(g);
    else if (!x->status)
        keep_alive(g);
    if (x->status)
        fail(g);
}

void generation_log(const generation *g, const char *path) {
    const sluice_event *event = &g->event;
    cli_log("%s: prompt: %d tokens (and %d reused) in %.2f s; reply: %zu tokens in %.2f s%s", path,
            event->prompt_computed, event->prompt_reused, event->prompt_seconds, g->token_count,
            event->reply_seconds, g->is_over ? "" : "; the client left");
}

void generation_free(generation *g) {
    if (!g)
        return;
    sluice_job_close(g->job);
    g->x->server->disconnects += g->has_begun && !g->is_over;
    g->x->server->generations--;
    sluice_parser_free(g->parser);
    sluice_grammar_free(g->grammar);
    sluice_turn_free(&g->turn);
    for (size_t i = 0; i < g->part_count; i++) {
        json_decref(part_at(g, i)->name);
        free(part_at(g, i)->text.data);
    }
    json_decref(g->notes);
    free(g->parts.data);
    free(g->records.data);
    free(g->biases.data);
    free(g->prompt.data);
    free(g);
}
