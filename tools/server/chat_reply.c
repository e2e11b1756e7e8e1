/* OpenAI's chat completions: the reply. */
#include "generation.h"

/* An agent must not run half a call as if it were whole. */
static const char *finish_reason(const generation *g) {
    return g->call_count && !sluice_parser_cut_call(g->parser) ? "tool_calls"
           : g->was_cut                                        ? "length"
                                                               : "stop";
}

static json_t *make_choice(generation *g, const char *key, json_t *message, const char *reason) {
    bool has_logprobs = g->request.logprobs >= 0 && (!g->streams || g->tokens_sent < visible_tokens(g));
    json_t *logprobs = has_logprobs
                           ? json_pack("{so sn}", "content", take_logprobs(g, visible_tokens(g)), "refusal")
                           : json_null();
    json_t *choice =
        json_pack("{si so so ss?}", "index", 0, key, message, "logprobs", logprobs, "finish_reason", reason);
    had_memory(g->x, choice);
    return choice;
}

static json_t *describe_call(const part *p) {
    return json_pack("{ss+ ss s{sO so}}", "id", "call_", p->id, "type", "function", "function", "name",
                     p->name, "arguments", part_text(p));
}

static json_t *whole(generation *g) {
    json_t *text = joined_parts(g, SLUICE_PIECE_TEXT), *reasoning = joined_parts(g, SLUICE_PIECE_REASONING);
    json_t *message = json_pack("{ss sn sO? sO*}", "role", "assistant", "refusal", "content",
                                g->call_count && !json_string_length(text) ? NULL : text, "reasoning_content",
                                json_string_length(reasoning) ? reasoning : NULL);
    json_decref(text);
    json_decref(reasoning);
    if (g->call_count)
        put(g->x, message, "tool_calls", json_array());
    for (size_t i = 0; i < g->part_count; i++)
        if (part_at(g, i)->kind == SLUICE_PIECE_CALL)
            push(g->x, field(message, "tool_calls"), describe_call(part_at(g, i)));
    json_t *choice = make_choice(g, "message", message, finish_reason(g));
    return with_figures(g, wrap_choice(g, "chat.completion", "chatcmpl-", choice));
}

static json_t *make_chunk(const generation *g, json_t *choice) {
    return wrap_choice(g, "chat.completion.chunk", "chatcmpl-", choice);
}

static void send_delta(generation *g, json_t *delta) {
    send_chunk(g, make_chunk(g, make_choice(g, "delta", delta, NULL)));
}

static void open_stream(generation *g) {
    send_delta(g, json_pack("{ss sn}", "role", "assistant", "content"));
}

static void heartbeat(generation *g) {
    send_delta(g, json_object());
}

static void send_call(generation *g, const part *p, json_t *call) {
    put(g->x, call, "index", json_integer((json_int_t)p->call_index));
    send_delta(g, json_pack("{s[o]}", "tool_calls", call));
}

static void begin_part(generation *g, const part *p) {
    if (p->kind == SLUICE_PIECE_CALL)
        send_call(g, p, describe_call(p));
}

static void extend_part(generation *g, const part *p, const char *text, size_t length) {
    if (p->kind == SLUICE_PIECE_CALL)
        send_call(g, p, json_pack("{s{ss%}}", "function", "arguments", text, length));
    else
        send_delta(g, json_pack("{ss%}", p->kind == SLUICE_PIECE_TEXT ? "content" : "reasoning_content", text,
                                length));
}

static void close_stream(generation *g) {
    close_choices(g, make_chunk(g, make_choice(g, "delta", json_object(), finish_reason(g))),
                  make_chunk(g, NULL));
}

const dialect chat_dialect = {.whole = whole,
                              .open = open_stream,
                              .heartbeat = heartbeat,
                              .begin_part = begin_part,
                              .extend_part = extend_part,
                              .close = close_stream,
                              .has_news = true};
