/* Pieces of replies that several dialects share: texts, log-probabilities, counts and timings. */
#include "generation.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_LOGPROB (-9999.0) /* OpenAI's stand-in for what JSON cannot hold */

json_t *part_text(const part *p) {
    return json_stringn(p->text.data ? p->text.data : "", p->text.length);
}

json_t *joined_parts(generation *g, sluice_piece_kind kind) {
    part all = {0};
    for (size_t i = 0; i < g->part_count; i++)
        if (part_at(g, i)->kind == kind)
            add_bytes(g->x, &all.text, part_at(g, i)->text.data, part_at(g, i)->text.length);
    json_t *text = part_text(&all);
    free(all.text.data);
    return text;
}

json_t *parse_arguments(generation *g, const part *p) {
    /* What the model wrote must not fail the request, so any refusal goes to a stand-in. */
    exchange aside = {0};
    bytes copy = {0};
    json_t *arguments =
        add_bytes(g->x, &copy, p->text.data, p->text.length) ? parse_json_object(&aside, &copy) : NULL;
    free(copy.data);
    return arguments;
}

json_t *token_text(const server *s, int32_t token) {
    size_t length;
    const char *text = sluice_token_text(s->vocab, token, &length);
    return json_from_bytes(text, length);
}

json_t *token_bytes(exchange *x, int32_t token) {
    size_t length;
    const char *text = sluice_token_text(x->server->vocab, token, &length);
    json_t *list = json_array();
    for (size_t i = 0; i < length; i++)
        push(x, list, json_integer((uint8_t)text[i]));
    return list;
}

json_t *json_logprob(float logprob) {
    return json_real(isfinite(logprob) ? logprob : LEAST_LOGPROB);
}

static json_t *describe_token(exchange *x, sluice_token_value entry) {
    return json_pack("{si so so so}", "id", entry.token, "token", token_text(x->server, entry.token), "bytes",
                     token_bytes(x, entry.token), "logprob", json_logprob(entry.value));
}

json_t *take_logprobs(generation *g, size_t end) {
    json_t *list = json_array();
    for (; g->tokens_sent < end; g->tokens_sent++) {
        const token_record *record = record_at(g, g->tokens_sent);
        json_t *entry = describe_token(g->x, record->chosen), *best = json_array();
        for (int32_t i = 0; i < record->best_count; i++)
            push(g->x, best, describe_token(g->x, record->best[i]));
        put(g->x, entry, "top_logprobs", best);
        push(g->x, list, entry);
    }
    return list;
}

size_t visible_tokens(const generation *g) {
    return g->token_count - (g->token_count && g->event.kind == SLUICE_EVENT_ENDED);
}

static json_t *describe_usage(const generation *g) {
    int prompt = (int)g->request.count, reply = (int)g->token_count;
    return json_pack("{si si si s{si} s{si}}", "prompt_tokens", prompt, "completion_tokens", reply,
                     "total_tokens", prompt + reply, "prompt_tokens_details", "cached_tokens",
                     g->event.prompt_reused, "completion_tokens_details", "reasoning_tokens",
                     (int)g->reasoning_tokens);
}

double ratio(double above, double below) {
    return below > 0 ? above / below : 0;
}

json_t *describe_timings(const generation *g) {
    const sluice_event *e = &g->event;
    /* The first token comes with the prompt, so the reply's time is that of the others. */
    double steps = g->token_count ? (double)g->token_count - 1 : 0;
    return json_pack("{si si sf sf sf si sf sf sf}", "cache_n", e->prompt_reused, "prompt_n",
                     e->prompt_computed, "prompt_ms", 1e3 * e->prompt_seconds, "prompt_per_token_ms",
                     ratio(1e3 * e->prompt_seconds, e->prompt_computed), "prompt_per_second",
                     ratio(e->prompt_computed, e->prompt_seconds), "predicted_n", (int)g->token_count,
                     "predicted_ms", 1e3 * e->reply_seconds, "predicted_per_token_ms",
                     ratio(1e3 * e->reply_seconds, steps), "predicted_per_second",
                     ratio(steps, e->reply_seconds));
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

json_t *describe_sampling(const sluice_sampling *s, int32_t most_tokens) {
    return json_pack("{sI sf si sf sf sf sf sf si si}", "seed", (json_int_t)s->seed, "temperature",
                     s->temperature, "top_k", s->top_k, "top_p", s->top_p, "min_p", s->min_p,
                     "repeat_penalty", s->repeat_penalty, "presence_penalty", s->presence_penalty,
                     "frequency_penalty", s->frequency_penalty, "repeat_last_n", s->repeat_last_n,
                     "n_predict", most_tokens);
}
