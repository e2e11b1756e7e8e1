/* The routes that describe the server. None waits for the engine, and none shows a prompt or a key. */
#include "generation.h"
#include "routes.h"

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
    answer(x, json_pack("{ss s[o] sb sO sO}", "object", "list", "data", describe_model(x->server), "has_more",
                        false, "first_id", x->server->name, "last_id", x->server->name));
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
                        "model_alias", s->name, "model_path", json_from_text(path), "chat_template",
                        json_from_text(template), "modalities", "vision", false, "audio", false, "build_info",
                        "sluice ", sluice_version()));
}

void handle_plan(exchange *x) {
    sluice_error err;
    char *report = sluice_service_plan_report(x->server->service, &err);
    if (had_memory(x, report))
        send_text(x, report);
    sluice_free(report);
}
