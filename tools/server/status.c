/* The routes that describe the server. None waits for the engine, and none shows a prompt or a key. */
#include "generation.h"
#include "routes.h"

#include <string.h>
#include <time.h>

void handle_health(exchange *x) {
    double stalled = sluice_service_look(x->server->service).stalled_seconds;
    if (stalled >= STALL_SECONDS)
        refuse_with(x, 503, "stalled", "generation has made no progress for %.0f s", stalled);
    answer(x, json_pack("{ss si}", "status", "ok", "stalled_seconds", (int)stalled));
}

/* With OpenAI's, Anthropic's and llama-server's members, and the names under which clients seek the context.
 */
static json_t *describe_model(const server *s) {
    const sluice_model_info *model = sluice_model_describe(s->model);
    char date[32];
    struct tm parts;
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&(time_t){s->started}, &parts));
    return json_pack("{sO ss ss sO sI ss ss ss si si s{si si si sI sI}}", "id", s->name, "object", "model",
                     "type", "model", "display_name", s->name, "created", s->started, "created_at", date,
                     "lifecycle", "active", "owned_by", "sluice", "max_model_len", s->context,
                     "max_input_tokens", s->context, "meta", "n_vocab", s->token_count, "n_ctx", s->context,
                     "n_ctx_train", model->trained_context, "n_params", (json_int_t)model->parameters, "size",
                     (json_int_t)model->bytes);
}

void handle_models(exchange *x) {
    answer(x,
           json_pack("{ss s[o] sb}", "object", "list", "data", describe_model(x->server), "has_more", false));
}

void handle_model(exchange *x) {
    answer(x, describe_model(x->server));
}

void handle_props(exchange *x) {
    const server *s = x->server;
    const char *path = sluice_model_describe(s->model)->path;
    const char *template = s->chat ? sluice_chat_template(s->chat) : "";
    sluice_sampling sampling = sluice_service_sampling(s->service);
    answer(x, json_pack("{s{so si} si sO so so s{sb sb} ss+}", "default_generation_settings", "params",
                        describe_sampling(&sampling, cli_setting_number(s->config, "predict")), "n_ctx",
                        s->context, "total_slots", sluice_service_describe(s->service)->sequences,
                        "model_alias", s->name, "model_path", json_from_bytes(path, strlen(path)),
                        "chat_template", json_from_bytes(template, strlen(template)), "modalities", "vision",
                        false, "audio", false, "build_info", "sluice ", sluice_version()));
}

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
    send_metric(x, "sluice:stalled_seconds", "Time without progress while there is work.",
                now.stalled_seconds);
}
