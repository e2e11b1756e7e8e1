/* llama-server's figures about a request: its timings, its progress and its settings. */
#include "generation.h"

double ratio(double above, double below) {
    return below > 0 ? above / below : 0;
}

json_t *describe_timings(const generation *g) {
    const sluice_event *e = &g->event;
    /* The first token comes with the prompt, so the reply's time is that of the others. */
    double steps = g->token_count ? (double)g->token_count - 1 : 0;
    json_t *timings = json_pack("{si si sf sf sf si sf sf sf}", "cache_n", e->prompt_reused, "prompt_n",
                                e->prompt_computed, "prompt_ms", 1e3 * e->prompt_seconds,
                                "prompt_per_token_ms", ratio(1e3 * e->prompt_seconds, e->prompt_computed),
                                "prompt_per_second", ratio(e->prompt_computed, e->prompt_seconds),
                                "predicted_n", (int)g->token_count, "predicted_ms", 1e3 * e->reply_seconds,
                                "predicted_per_token_ms", ratio(1e3 * e->reply_seconds, steps),
                                "predicted_per_second", ratio(steps, e->reply_seconds));
    if (g->drafts.drafted) {
        put(g->x, timings, "draft_n", json_integer(g->drafts.drafted));
        put(g->x, timings, "draft_n_accepted", json_integer(g->drafts.accepted));
    }
    return timings;
}

/* Tokens from the cache count as processed, and so does the share that is done of those in a pass. */
static json_t *describe_progress(const generation *g) {
    const sluice_event *e = &g->event;
    int total = (int)g->request.count, processed = (int)(e->prompt_done * total + 0.5);
    return json_pack("{si si si sI}", "total", total, "cache", e->prompt_reused, "processed", processed,
                     "time_ms", (json_int_t)(1e3 * e->prompt_seconds));
}

json_t *with_news(generation *g, json_t *event) {
    if (g->wants_progress && g->event.prompt_done > 0 && !g->token_count)
        put(g->x, event, "prompt_progress", describe_progress(g));
    if (g->wants_timings && g->token_count)
        put(g->x, event, "timings", describe_timings(g));
    return event;
}

json_t *describe_sampling(const sluice_sampling *s, int32_t most_tokens) {
    return json_pack("{sI sf si sf sf sf sf sf si si}", "seed", (json_int_t)s->seed, "temperature",
                     s->temperature, "top_k", s->top_k, "top_p", s->top_p, "min_p", s->min_p,
                     "repeat_penalty", s->repeat_penalty, "presence_penalty", s->presence_penalty,
                     "frequency_penalty", s->frequency_penalty, "repeat_last_n", s->repeat_last_n,
                     "n_predict", most_tokens);
}
