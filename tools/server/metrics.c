/* /metrics, in Prometheus's text format. The page reads its live figures here too. */
#include "generation.h"
#include "routes.h"

#include <string.h>

static void send_metric(exchange *x, const char *name, const char *help, double value) {
    char text[512];
    snprintf(text, sizeof text, "# HELP %s %s\n# TYPE %s %s\n%s %.15g\n", name, help, name,
             strstr(name, "_total") ? "counter" : "gauge", name, value);
    send_text(x, text);
}

/* What llama-server also measures keeps its name, so that dashboards go on working. */
void handle_metrics(exchange *x) {
    server *s = x->server;
    sluice_service_status now = sluice_service_look(s->service);
    sluice_expert_picks picks = sluice_service_picks(s->service);
    x->content_type = "text/plain; version=0.0.4";
    send_metric(x, "llamacpp:prompt_tokens_total", "Prompt tokens computed.", (double)now.prompt_computed);
    send_metric(x, "llamacpp:prompt_seconds_total", "Time spent on prompts.", now.prompt_seconds);
    send_metric(x, "llamacpp:tokens_predicted_total", "Tokens generated.", (double)now.generated);
    send_metric(x, "llamacpp:tokens_predicted_seconds_total", "Time spent generating.", now.reply_seconds);
    send_metric(x, "llamacpp:prompt_tokens_seconds", "Mean prompt speed in tokens/s.",
                ratio((double)now.prompt_computed, now.prompt_seconds));
    send_metric(x, "llamacpp:predicted_tokens_seconds", "Mean generation speed in tokens/s.",
                ratio((double)now.generated, now.reply_seconds));
    send_metric(x, "llamacpp:requests_processing", "Requests that are running.", now.running);
    send_metric(x, "llamacpp:requests_deferred", "Requests that are queued.", now.queued);
    send_metric(x, "sluice:prompt_tokens_reused_total", "Prompt tokens found in the cache.",
                (double)now.prompt_reused);
    send_metric(x, "sluice:requests_total", "Requests given to the engine.", (double)now.requests);
    send_metric(x, "sluice:refusals_total", "Requests that were refused or failed.", (double)s->refusals);
    send_metric(x, "sluice:disconnects_total", "Requests whose client left.", (double)s->disconnects);
    send_metric(x, "sluice:context_tokens", "Tokens that the KV cache can hold.", s->context);
    send_metric(x, "sluice:context_tokens_held", "Tokens in the KV cache.", now.tokens_held);
    send_metric(x, "sluice:expert_picks_cached_total", "Picks of experts in RAM that a GPU had already.",
                (double)picks.resident);
    send_metric(x, "sluice:expert_picks_streamed_total", "Picks of experts in RAM that were sent to a GPU.",
                (double)picks.streamed);
    send_metric(x, "sluice:expert_picks_cpu_total", "Picks of experts in RAM that a GPU left to the CPU.",
                (double)picks.on_cpu);
    send_metric(x, "sluice:stalled_seconds", "Time without progress while there is work.",
                now.stalled_seconds);
}
