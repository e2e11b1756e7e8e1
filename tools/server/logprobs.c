/* A reply's tokens and their log-probabilities, as JSON. */
#include "generation.h"

#include <math.h>

#define LEAST_LOGPROB (-9999.0) /* OpenAI's stand-in for what JSON cannot hold */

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
