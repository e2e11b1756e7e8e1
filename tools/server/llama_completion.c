/* llama-server's /completion and /infill. */
#include "generation.h"
#include "routes.h"

/* The text with the tokens that have not been sent. */
static json_t *make_result(generation *g, json_t *content, bool is_last) {
    exchange *x = g->x;
    json_t *tokens = json_array();
    bool lists_tokens = g->streams || json_is_true(field(x->body, "return_tokens"));
    for (size_t i = g->tokens_sent; lists_tokens && i < g->token_count; i++)
        push(x, tokens, json_integer(record_at(g, i)->chosen.token));
    json_t *result = json_pack("{si so so sb si si si}", "index", 0, "content", content, "tokens", tokens,
                               "stop", is_last, "id_slot", -1, "tokens_predicted", (int)g->token_count,
                               "tokens_evaluated", (int)g->request.count);
    if (g->request.logprobs >= 0 && (!g->streams || g->tokens_sent < g->token_count))
        put(x, result, "completion_probabilities", take_logprobs(g, g->token_count));
    g->tokens_sent = g->token_count;
    return result;
}

static json_t *make_last_result(generation *g, json_t *content) {
    const char *stop_type = g->stopped_by ? "word" : g->was_cut ? "limit" : "eos";
    json_t *result = make_result(g, content, true);
    json_t *more = json_pack(
        "{sO so ss ss sb si so}", "model", g->x->server->name, "generation_settings",
        describe_sampling(&g->request.sampling, g->request.most_tokens), "stop_type", stop_type,
        "stopping_word", g->stopped_by ? g->stopped_by : "", "truncated", false, "tokens_cached",
        (int)(g->request.count + g->token_count - (g->token_count > 0)), "timings", describe_timings(g));
    had_memory(g->x, !json_object_update_new(result, more));
    return result;
}

static json_t *whole(generation *g) {
    return make_last_result(g, joined_parts(g, SLUICE_PIECE_TEXT));
}

static void send_piece(generation *g, const char *text, size_t length) {
    send_event(g->x, with_news(g, make_result(g, json_stringn(text, length), false)));
}

static void send_nothing(generation *g) {
    send_piece(g, "", 0);
}

static void extend_part(generation *g, const part *p, const char *text, size_t length) {
    (void)p;
    send_piece(g, text, length);
}

/* Clients take no tokens from the last event. */
static void close_stream(generation *g) {
    if (g->tokens_sent < g->token_count)
        send_nothing(g);
    send_event(g->x, make_last_result(g, json_string("")));
}

static const dialect llama = {.whole = whole,
                              .open = send_nothing,
                              .heartbeat = send_nothing,
                              .extend_part = extend_part,
                              .close = close_stream,
                              .has_news = true};

static generation *open_generation(exchange *x) {
    generation *g = generation_new(x, &llama);
    if (!g)
        return NULL;
    int32_t best = (int32_t)field_integer(x, x->body, "n_probs", 0, SLUICE_MOST_LOGPROBS, 0);
    g->request.logprobs = best ? best : -1;
    constrain_to_schema(g, read_schema(x, NULL));
    return g;
}

void handle_completion(exchange *x) {
    generation *g = open_generation(x);
    if (!g)
        return;
    add_prompt(x, &g->prompt, field(x->body, "prompt"), SLUICE_ADD_SPECIAL | SLUICE_PARSE_SPECIAL);
    generation_begin(g);
}

void handle_infill(exchange *x) {
    generation *g = open_generation(x);
    if (!g)
        return;
    const json_t *body = x->body;
    add_infill_prompt(x, &g->prompt, field_of(x, body, "input_extra", JSON_ARRAY),
                      field_of(x, body, "input_prefix", JSON_STRING),
                      field_of(x, body, "input_suffix", JSON_STRING),
                      field_of(x, body, "prompt", JSON_STRING));
    generation_begin(g);
}
