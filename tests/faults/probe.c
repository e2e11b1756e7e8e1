/* probe-faults SCENARIO CONFIG VARIABLES [SCHEMA | REPLY]: plays the scenario once for each byte of its
 * input, and answers with a line: "ok" and all that it got, or "error" and the message. The last argument is
 * JSON: a schema for the reply, or a string that is the reply. */
#include "base/error.h"
#include "injector.h"
#include "sluice_service.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum { MOST_LOGITS = 512 };

typedef struct {
    const char *config_path, *variables, *schema, *speech;
    sluice_config *config;
    sluice_model *model;
    sluice_vocab *vocab;
    sluice_chat *chat;
    sluice_service *service;
    char outcome[1 << 16];
    size_t length;
    sluice_error err;
} stage;

PRINTF_LIKE(2, 3) static void note(stage *s, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    s->length += (size_t)vsnprintf(s->outcome + s->length, sizeof s->outcome - s->length, format, arguments);
    va_end(arguments);
}

static void note_tokens(stage *s, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++)
        note(s, " %d", tokens[i]);
}

static bool open_model(stage *s) {
    s->config = sluice_config_new(&s->err);
    bool ok = s->config && sluice_config_read(s->config, s->config_path, &s->err);
    s->model = ok ? sluice_model_open(s->config, &s->err) : NULL;
    s->vocab = s->model ? sluice_vocab_open(s->config, &s->err) : NULL;
    s->chat = s->vocab ? sluice_chat_new(s->vocab, s->config, &s->err) : NULL;
    return s->chat;
}

static void close_model(stage *s) {
    sluice_chat_free(s->chat);
    sluice_vocab_close(s->vocab);
    sluice_model_close(s->model);
    sluice_config_free(s->config);
}

static bool predict(stage *s, const int32_t *tokens, size_t count) {
    float logits[MOST_LOGITS];
    int32_t token;
    sluice_input input = {.tokens = tokens, .count = count, .outputs = 1, .logits = logits};
    sluice_engine *engine = sluice_engine_new(s->model, s->config, &s->err);
    sluice_sampler *sampler =
        engine ? sluice_sampler_new(s->config, sluice_vocab_size(s->vocab), &s->err) : NULL;
    bool ok = sampler && sluice_engine_eval(engine, &input, 1, &s->err) &&
              sluice_sample(sampler, logits, tokens, count, &token, &s->err);
    if (ok)
        note(s, " context %d on %s picks %d at %.2f", sluice_engine_describe(engine)->context,
             sluice_engine_describe(engine)->devices, token, logits[token]);
    sluice_sampler_free(sampler);
    sluice_engine_free(engine);
    return ok;
}

/* The first turn learns about the template. If it fails, it must not leave the next a wrong idea. */
static bool take_first_turns(stage *s) {
    sluice_turn_request asked = {.variables = s->variables, .length = strlen(s->variables)};
    size_t length;
    char *first = sluice_chat_turn_text(s->chat, &asked, &length, &s->err);
    fault_shelter(1);
    char *second = sluice_chat_turn_text(s->chat, &asked, &length, &s->err);
    fault_shelter(-1);
    if (second)
        note(s, " %jx %jx", (uintmax_t)XXH3_64bits(second, length),
             (uintmax_t)XXH3_64bits(first ? first : second, strlen(first ? first : second)));
    sluice_free(first);
    sluice_free(second);
    return second;
}

static bool load(stage *s) {
    int32_t *tokens = NULL;
    size_t count = 0;
    bool ok = open_model(s) && take_first_turns(s) &&
              sluice_chat_prompt(s->chat, s->variables, strlen(s->variables), &tokens, &count, &s->err) &&
              predict(s, tokens, count);
    if (ok)
        note_tokens(s, tokens, count);
    sluice_free(tokens);
    close_model(s);
    return ok;
}

static bool decode(stage *s) {
    int32_t text[] = {1, 2, 3, 4, 1, 2, 3, 4, 1, 2, [19] = 0};
    size_t count = 10;
    sluice_decoder *decoder = sluice_decoder_new(s->model, s->vocab, s->config, &s->err);
    sluice_sampler *sampler =
        decoder ? sluice_sampler_new(s->config, sluice_vocab_size(s->vocab), &s->err) : NULL;
    bool ok = sampler;
    if (ok)
        sluice_decoder_begin(decoder);
    while (ok && count < COUNT_OF(text))
        ok = sluice_decoder_step(decoder, sampler, text, &count, COUNT_OF(text), &s->err);
    note_tokens(s, text, count);
    sluice_sampler_free(sampler);
    sluice_decoder_free(decoder);
    return ok;
}

static void note_pieces(stage *s, sluice_parser *parser) {
    for (sluice_piece piece; sluice_parser_next(parser, &piece);) {
        note(s, " %d:", piece.kind);
        for (size_t i = 0; i < piece.length; i++)
            note(s, "%02x", (uint8_t)piece.text[i]);
    }
}

static bool read_reply(stage *s, sluice_job *job, sluice_parser *parser) {
    sluice_event event;
    do {
        sluice_job_next(job, 1, &event, &s->err);
        if (event.kind == SLUICE_EVENT_TOKEN && !sluice_parser_feed(parser, event.token, &s->err))
            return false;
        if (event.kind == SLUICE_EVENT_TOKEN)
            note(s, " %.2f", event.logprob);
        note_pieces(s, parser);
    } while (event.kind == SLUICE_EVENT_NOTHING || event.kind == SLUICE_EVENT_TOKEN);
    if (event.kind == SLUICE_EVENT_FAILED || !sluice_parser_finish(parser, &s->err))
        return false;
    note_pieces(s, parser);
    note(s, " ends %d cut %d reused %d", event.kind, sluice_parser_cut_call(parser), event.prompt_reused);
    return true;
}

static bool reply(stage *s, const sluice_turn *turn) {
    note_tokens(s, turn->tokens, turn->count);
    note_tokens(s, (const int32_t *)turn->message_starts, turn->message_count);
    sluice_request request = {.tokens = turn->tokens,
                              .count = turn->count,
                              .message_starts = turn->message_starts,
                              .message_count = turn->message_count,
                              .most_tokens = turn->grammar ? 200 : 4,
                              .sampling = sluice_service_sampling(s->service),
                              .biases = &(sluice_token_value){'}', 8},
                              .bias_count = 1,
                              .grammar = turn->grammar,
                              .logprobs = 2};
    sluice_parser *parser = sluice_parser_new(s->vocab, turn->form, (const char *[]){"STOP"}, 1, &s->err);
    sluice_job *job = parser ? sluice_service_submit(s->service, &request, &s->err) : NULL;
    bool ok = job && read_reply(s, job, parser);
    sluice_job_close(job);
    sluice_parser_free(parser);
    return ok;
}

static bool dictate(stage *s, sluice_turn *turn) {
    char rule[1024];
    int length = snprintf(rule, sizeof rule, "root ::= %s", s->speech);
    sluice_grammar_free(turn->grammar);
    turn->grammar = sluice_grammar_from_gbnf(rule, (size_t)length, &s->err);
    return turn->grammar;
}

static bool request(stage *s) {
    bool has_tools = strstr(s->variables, "\"tools\"");
    sluice_turn_request asked = {.variables = s->variables,
                                 .length = strlen(s->variables),
                                 .tool_choice = has_tools ? SLUICE_TOOLS_REQUIRED : SLUICE_TOOLS_AUTO,
                                 .one_call = true,
                                 .schema = s->schema};
    sluice_turn turn;
    bool ok = sluice_chat_turn(s->chat, &asked, &turn, &s->err) && (!s->speech || dictate(s, &turn)) &&
              reply(s, &turn);
    sluice_turn_free(&turn);
    return ok;
}

static bool open_service(stage *s) {
    s->service = sluice_service_new(s->model, s->vocab, s->config, &s->err);
    return s->service;
}

/* A service's whole life, in which it restores what the store has and saves the rest. */
static bool serve(stage *s) {
    bool ok = open_service(s) && request(s);
    sluice_service_free(s->service);
    return ok;
}

/* Talking to the test is no part of a scenario. */
static bool await_cue(const char *verdict, const char *detail) {
    fault_shelter(1);
    printf("%s %s\n", verdict, detail);
    bool goes_on = !fflush(stdout) && getchar() != EOF;
    fault_shelter(-1);
    return goes_on;
}

int main(int count, char **words) {
    static stage s;
    if (count < 4)
        return 2;
    s = (stage){.config_path = words[2], .variables = words[3], .schema = words[4]};
    if (s.schema && *s.schema == '"')
        s.speech = s.schema, s.schema = NULL;
    bool (*play)(stage *) = !strcmp(words[1], "load")     ? load
                            : !strcmp(words[1], "decode") ? decode
                            : !strcmp(words[1], "serve")  ? serve
                                                          : request;
    bool ok = play == load || (open_model(&s) && (play != request || open_service(&s)));
    while (await_cue(ok ? "ok" : "error", ok ? s.outcome : s.err.message)) {
        s.length = 0;
        s.err.message[0] = 0;
        ok = play(&s);
    }
    if (play == request)
        sluice_service_free(s.service);
    if (play != load)
        close_model(&s);
    return 0;
}
