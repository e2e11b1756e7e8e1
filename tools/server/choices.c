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

void close_choices(generation *g, json_t *last, json_t *empty) {
    exchange *x = g->x;
    bool wants_usage = json_is_true(field(field(x->body, "stream_options"), "include_usage"));
    if (!wants_usage)
        put(x, last, "timings", describe_timings(g));
    send_event(x, last);
    if (wants_usage)
        send_event(x, with_figures(g, empty));
    else
        json_decref(empty);
    send_text(x, "data: [DONE]\n\n");
}
