/* One conversation with a model: prompts through the template, reuse of the KV cache, and the reply loop. */
#include "session.h"

#include "text_stream.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

atomic_bool session_interrupted;

static bool add_message(session *s, const char *role, const char *text, size_t length, sluice_error *err) {
    json_error_t fault;
    json_t *message = json_pack_ex(&fault, 0, "{s:s, s:s%}", "role", role, "content", text, length);
    if (!message && json_error_code(&fault) == json_error_invalid_utf8)
        return CLI_FAIL(err, "the %s message is not valid UTF-8; convert it, for example with iconv", role);
    return !json_array_append_new(s->messages, message) || CLI_FAIL(err, "out of memory");
}

static void keep_messages(session *s, size_t count) {
    while (json_array_size(s->messages) > count)
        json_array_remove(s->messages, json_array_size(s->messages) - 1);
}

void session_clear(session *s) {
    const char *role = json_string_value(json_object_get(json_array_get(s->messages, 0), "role"));
    keep_messages(s, role && !strcmp(role, "system"));
}

bool session_open(session *s, const sluice_config *config, bool is_raw, const char *system,
                  sluice_error *err) {
    int32_t limit = cli_setting_number(config, "predict");
    *s = (session){.reply_limit = limit < 0 ? SIZE_MAX : (size_t)limit, .messages = json_array()};
    if (system && !add_message(s, "system", system, strlen(system), err))
        return false;
    s->model = sluice_model_open(config, err);
    s->vocab = s->model ? sluice_vocab_open(config, err) : NULL;
    if (s->vocab && !is_raw)
        s->chat = sluice_chat_new(s->vocab, config, err);
    if (s->vocab && (is_raw || s->chat))
        s->decoder = sluice_decoder_new(s->model, s->vocab, config, err);
    if (!s->decoder)
        return false;
    s->engine = sluice_decoder_engine(s->decoder);
    int32_t logits = sluice_model_describe(s->model)->logits;
    s->context = (size_t)sluice_engine_describe(s->engine)->context;
    s->tokens = cli_allocate(s->context + 1, sizeof *s->tokens, err);
    /* Rows that only pad the output matrix have no text, so they are never chosen. */
    s->sampler = sluice_sampler_new(config, MIN(logits, sluice_vocab_size(s->vocab)), err);
    return s->tokens && s->sampler;
}

void session_close(session *s) {
    free(s->tokens);
    json_decref(s->messages);
    sluice_sampler_free(s->sampler);
    sluice_decoder_free(s->decoder);
    sluice_chat_free(s->chat);
    sluice_vocab_close(s->vocab);
    sluice_model_close(s->model);
}

static bool refuse_length(const session *s, const char *bound, size_t count, sluice_error *err) {
    return CLI_FAIL(err, "the prompt has %s%zu tokens, but the context holds %zu; shorten it or raise -c",
                    bound, count, s->context);
}

/* Refuses, without tokenizing it, a text that would not fit even if every token were the longest. */
static bool may_fit(const session *s, size_t length, sluice_error *err) {
    size_t longest = 1, token_length;
    for (int32_t token = 0; length / longest > s->context && token < sluice_vocab_size(s->vocab); token++) {
        sluice_token_text(s->vocab, token, &token_length);
        longest = MAX(longest, token_length);
    }
    return length / longest <= s->context || refuse_length(s, "at least ", length / longest, err);
}

typedef struct {
    int32_t *tokens;
    size_t count;
    size_t
        lasting; /* how many of them the next turn's prompt will start with too; 0 if that does not matter */
} prompt;

static size_t common_start(const int32_t *a, const int32_t *b, size_t most) {
    size_t count = 0;
    while (count < most && a[count] == b[count])
        count++;
    return count;
}

static bool render(const session *s, bool asks_for_reply, prompt *p, sluice_error *err) {
    json_t *variables = json_pack("{s:O, s:o*}", "messages", s->messages, "add_generation_prompt",
                                  asks_for_reply ? NULL : json_false());
    char *request = json_dumps(variables, JSON_COMPACT);
    bool ok = request ? sluice_chat_prompt(s->chat, request, strlen(request), &p->tokens, &p->count, err)
                      : CLI_FAIL(err, "out of memory");
    free(request);
    json_decref(variables);
    return ok;
}

/* Templates rewrite a reply once it is history, and with it the end of the prompt that asked for it. */
static bool find_lasting_part(const session *s, prompt *p, sluice_error *err) {
    prompt history = {0};
    if (!render(s, false, &history, err))
        return false;
    p->lasting = common_start(p->tokens, history.tokens, MIN(p->count, history.count));
    sluice_free(history.tokens);
    return true;
}

static bool make_prompt(session *s, const char *text, size_t length, prompt *p, sluice_error *err) {
    if (!s->chat)
        return sluice_tokenize(s->vocab, text, length, SLUICE_ADD_SPECIAL | SLUICE_PARSE_SPECIAL, &p->tokens,
                               &p->count, err);
    bool takes_snapshot = s->has_more_turns && sluice_engine_describe(s->engine)->needs_snapshots;
    return add_message(s, "user", text, length, err) && render(s, true, p, err) &&
           (!takes_snapshot || find_lasting_part(s, p, err));
}

static size_t cached(const session *s) {
    return (size_t)sluice_engine_length(s->engine, 0);
}

static bool read_until(session *s, size_t end, sluice_error *err) {
    sluice_input input = {.tokens = s->tokens + cached(s), .count = end - cached(s)};
    return sluice_engine_eval(s->engine, &input, 1, err);
}

typedef struct {
    size_t reused, prompt_tokens, reply_tokens;
    size_t decoded; /* the tokens picked after the first */
    double prompt_seconds, decode_seconds;
    bool filled_context;
} reply_figures;

/* The first pick comes with the prompt. `count` becomes the text's length. */
static bool read_prompt(session *s, const prompt *p, size_t *count, reply_figures *f, sluice_error *err) {
    if (!p->count)
        return CLI_FAIL(err, "the prompt has no tokens");
    if (p->count > s->context)
        return refuse_length(s, "", p->count, err);
    /* The last token always runs again, for its logits. */
    size_t shared = common_start(s->tokens, p->tokens, MIN(cached(s), p->count - 1));
    f->reused = (size_t)sluice_engine_truncate(s->engine, 0, (int32_t)shared);
    f->prompt_tokens = p->count - f->reused;
    memcpy(s->tokens, p->tokens, p->count * sizeof *p->tokens);
    *count = p->count;
    double start = cli_seconds();
    size_t lasting = MIN(p->lasting, p->count - 1);
    if (lasting >= f->reused) {
        if (!read_until(s, lasting, err))
            return false;
        sluice_engine_snapshot(s->engine, 0);
    }
    sluice_decoder_begin(s->decoder);
    bool ok = s->reply_limit ? sluice_decoder_step(s->decoder, s->sampler, s->tokens, count, *count + 1, err)
                             : read_until(s, p->count, err);
    f->prompt_seconds = cli_seconds() - start;
    return ok;
}

static bool generate(session *s, size_t prompt_count, size_t count, text_stream *reply, reply_figures *f,
                     sluice_error *err) {
    size_t most = prompt_count + MIN(s->reply_limit, s->context + 1 - prompt_count);
    double start = cli_seconds();
    for (size_t next = prompt_count; next < most && !session_interrupted; next++) {
        if (next == count) {
            if (!sluice_decoder_step(s->decoder, s->sampler, s->tokens, &count, most, err))
                return false;
            f->decoded = count - prompt_count - 1;
            f->decode_seconds = cli_seconds() - start;
        }
        if (sluice_token_ends_generation(s->vocab, s->tokens[next]))
            break;
        if (!text_stream_add(reply, s->tokens[next], err))
            return false;
        f->filled_context = ++f->reply_tokens < s->reply_limit && next == s->context;
    }
    return true;
}

static void log_figures(const session *s, const reply_figures *f) {
    if (f->filled_context)
        cli_log("warning: the reply stopped because the context of %zu tokens is full; raise -c", s->context);
    char reused[48] = "", rate[48] = "", drafts[64] = "";
    sluice_draft_counts counts = sluice_decoder_drafts(s->decoder);
    if (f->reused)
        snprintf(reused, sizeof reused, " (and %zu reused)", f->reused);
    if (f->decoded)
        snprintf(rate, sizeof rate, " at %.1f t/s", (double)f->decoded / f->decode_seconds);
    if (counts.drafted)
        snprintf(drafts, sizeof drafts, "; %d of %d drafted tokens accepted", counts.accepted,
                 counts.drafted);
    cli_log("prompt: %zu tokens%s at %.1f t/s; reply: %zu tokens%s%s", f->prompt_tokens, reused,
            (double)f->prompt_tokens / f->prompt_seconds, f->reply_tokens, rate, drafts);
}

bool session_answer(session *s, const char *text, size_t length, sluice_error *err) {
    size_t earlier_messages = json_array_size(s->messages), count = 0;
    prompt p = {0};
    reply_figures figures = {0};
    text_stream reply = {0};
    bool ok = may_fit(s, length, err) && make_prompt(s, text, length, &p, err) &&
              read_prompt(s, &p, &count, &figures, err) && text_stream_open(&reply, s->vocab, s->chat, err) &&
              generate(s, p.count, count, &reply, &figures, err) && text_stream_finish(&reply, err) &&
              (!s->chat || add_message(s, "assistant", reply.text, reply.length, err));
    if (ok)
        log_figures(s, &figures);
    else
        keep_messages(s, earlier_messages);
    text_stream_free(&reply);
    sluice_free(p.tokens);
    return ok;
}
