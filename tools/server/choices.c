/* What OpenAI's chat completions and completions put around a choice. */
#include "generation.h"

static json_t *describe_usage(const generation *g) {
    int prompt = (int)g->request.count, reply = (int)g->token_count;
    return json_pack("{si si si s{si} s{si}}", "prompt_tokens", prompt, "completion_tokens", reply,
                     "total_tokens", prompt + reply, "prompt_tokens_details", "cached_tokens",
                     g->event.prompt_reused, "completion_tokens_details", "reasoning_tokens",
                     (int)g->reasoning_tokens);
}

json_t *wrap_choice(const generation *g, const char *object, const char *id_prefix, json_t *choice) {
    return json_pack("{ss+ ss sI sO s[o*]}", "id", id_prefix, g->id, "object", object, "created", g->created,
                     "model", g->x->server->name, "choices", choice);
}

json_t *with_figures(generation *g, json_t *reply) {
    put(g->x, reply, "usage", describe_usage(g));
    put(g->x, reply, "timings", describe_timings(g));
    return reply;
}

static bool wants_usage(const generation *g) {
    return json_is_true(field(field(g->x->body, "stream_options"), "include_usage"));
}

void send_chunk(generation *g, json_t *chunk) {
    if (wants_usage(g))
        put(g->x, chunk, "usage", json_null());
    send_event(g->x, with_news(g, chunk));
}

void close_choices(generation *g, json_t *last, json_t *empty) {
    exchange *x = g->x;
    if (!wants_usage(g))
        put(x, last, "timings", describe_timings(g));
    send_chunk(g, last);
    if (wants_usage(g))
        send_event(x, with_figures(g, empty));
    else
        json_decref(empty);
    if (!x->status)
        send_text(x, "data: [DONE]\n\n");
}
