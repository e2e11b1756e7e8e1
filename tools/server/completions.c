/* OpenAI's completions of a raw prompt. */
#include "generation.h"
#include "routes.h"

static size_t count_characters(const json_t *text) {
    size_t count = 0;
    for (size_t i = 0; i < json_string_length(text); i++)
        count += (json_string_value(text)[i] & 0xc0) != 0x80;
    return count;
}

/* The tokens not yet sent, in this route's older layout. `counter` is the offset in the reply's text. */
static json_t *take_columns(generation *g) {
    exchange *x = g->x;
    json_t *columns =
        json_pack("{s[] s[] s[] s[]}", "tokens", "token_logprobs", "top_logprobs", "text_offset");
    for (; g->tokens_sent < visible_tokens(g); g->tokens_sent++) {
        const token_record *record = record_at(g, g->tokens_sent);
        json_t *text = token_text(x->server, record->chosen.token), *best = json_object();
        for (int32_t i = 0; i < record->best_count; i++) {
            json_t *name = token_text(x->server, record->best[i].token);
            if (had_memory(x, name) && !field(best, json_string_value(name)))
                put(x, best, json_string_value(name), json_logprob(record->best[i].value));
            json_decref(name);
        }
        push(x, field(columns, "text_offset"), json_integer((json_int_t)g->counter));
        g->counter += count_characters(text);
        push(x, field(columns, "tokens"), text);
        push(x, field(columns, "token_logprobs"), json_logprob(record->chosen.value));
        push(x, field(columns, "top_logprobs"), best);
    }
    return columns;
}

static json_t *wrap(const generation *g, json_t *choice) {
    return wrap_choice(g, "text_completion", "cmpl-", choice);
}

static json_t *make_completion(generation *g, json_t *text, bool is_last) {
    const char *reason = !is_last ? NULL : g->was_cut ? "length" : "stop";
    json_t *choice =
        json_pack("{si so so ss?}", "index", 0, "text", text, "logprobs",
                  g->request.logprobs < 0 ? json_null() : take_columns(g), "finish_reason", reason);
    had_memory(g->x, choice);
    return wrap(g, choice);
}

static json_t *whole(generation *g) {
    json_t *reply = joined_parts(g, SLUICE_PIECE_TEXT), *echo = field(g->notes, "echo");
    json_t *text = json_pack("s%+%", echo ? json_string_value(echo) : "", json_string_length(echo),
                             json_string_value(reply), json_string_length(reply));
    json_decref(reply);
    return with_figures(g, make_completion(g, text, true));
}

static void send_piece(generation *g, const char *text, size_t length) {
    send_chunk(g, make_completion(g, json_stringn(text, length), false));
}

static void open_stream(generation *g) {
    send_piece(g, cli_text(g->notes, "echo"), json_string_length(field(g->notes, "echo")));
}

static void heartbeat(generation *g) {
    send_piece(g, "", 0);
}

static void extend_part(generation *g, const part *p, const char *text, size_t length) {
    (void)p;
    send_piece(g, text, length);
}

static void close_stream(generation *g) {
    close_choices(g, make_completion(g, json_string(""), true), wrap(g, NULL));
}

static const dialect completions = {.whole = whole,
                                    .open = open_stream,
                                    .heartbeat = heartbeat,
                                    .extend_part = extend_part,
                                    .close = close_stream,
                                    .has_news = true};

static void note_echo(generation *g) {
    exchange *x = g->x;
    json_t *prompt = field(x->body, "prompt");
    if (g->request.logprobs >= 0)
        REFUSE(x, "'echo' cannot be combined with 'logprobs'; `sluice perplexity` scores a given text");
    put(x, g->notes, "echo", json_is_string(prompt) ? json_incref(prompt) : detokenize(x, &g->prompt));
}

void handle_completions(exchange *x) {
    generation *g = generation_new(x, &completions);
    if (!g)
        return;
    const json_t *body = x->body, *suffix = field_of(x, body, "suffix", JSON_STRING);
    if (!json_is_false(field(body, "logprobs")))
        g->request.logprobs = (int32_t)field_integer(x, body, "logprobs", 0, SLUICE_MOST_LOGPROBS, -1);
    constrain_to_schema(g, read_schema(x, field_of(x, body, "response_format", JSON_OBJECT)));
    if (json_string_length(suffix))
        add_infill_prompt(x, &g->prompt, NULL, field_needed(x, body, "prompt", JSON_STRING), suffix, NULL);
    else
        add_prompt(x, &g->prompt, field(body, "prompt"), SLUICE_ADD_SPECIAL | SLUICE_PARSE_SPECIAL);
    if (field_switch(x, body, "echo", false))
        note_echo(g);
    generation_begin(g);
}
