/* The server's start and end. */
#include "exchange.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A base model has no template, and still serves completions. */
static bool open_chat(server *s, sluice_error *err) {
    s->chat = sluice_chat_new(s->vocab, s->config, &s->chat_error);
    if (s->chat)
        return true;
    if (sluice_config_get(s->config, "chat-template-file") || is_lack_of_memory(&s->chat_error))
        return CLI_FAIL(err, "%s", s->chat_error.message);
    cli_log("warning: the chat routes will refuse requests: %s", s->chat_error.message);
    return true;
}

/* A repository or a folder is served from a converted file, whose name would tell the user nothing. */
static json_t *name_model(const server *s) {
    const char *alias = sluice_config_get(s->config, "alias"), *given = sluice_config_get(s->config, "model");
    char folder[PATH_MAX];
    struct stat kind;
    if (alias)
        return json_from_text(alias);
    if (!strncmp(given, "hf:", 3))
        return json_from_text(given + 3);
    bool is_folder = !stat(given, &kind) && S_ISDIR(kind.st_mode) && realpath(given, folder);
    return json_from_text(basename(is_folder ? folder : sluice_model_describe(s->model)->path));
}

static bool open_model(server *s, sluice_error *err) {
    s->model = sluice_model_open(s->config, err);
    s->vocab = s->model ? sluice_vocab_open(s->config, err) : NULL;
    if (s->vocab && open_chat(s, err))
        s->service = sluice_service_new(s->model, s->vocab, s->config, err);
    if (!s->service)
        return false;
    const sluice_model_info *model = sluice_model_describe(s->model);
    s->name = name_model(s);
    s->token_count = MIN(model->logits, sluice_vocab_size(s->vocab));
    s->context = sluice_service_describe(s->service)->context;
    s->infill = sluice_vocab_infill(s->vocab);
    return s->name || CLI_FAIL(err, "out of memory");
}

server *server_start(const sluice_config *config, server_options options, sluice_error *err) {
    server *s = cli_allocate(1, sizeof *s, err);
    if (!s)
        return NULL;
    s->config = config;
    s->options = options;
    s->started = time(NULL);
    /* The address comes first, so that a wrong one is reported before a long load. */
    if (listener_bind(&s->listener, config, err) && open_model(s, err) &&
        listener_listen(&s->listener, err) && http_start(s, err))
        return s;
    server_stop(s);
    return NULL;
}

const char *server_url(const server *s) {
    return s->listener.url;
}

void server_stop(server *s) {
    if (!s)
        return;
    s->is_stopping = true;
    if (s->service)
        sluice_service_stop(s->service);
    http_stop(s);
    if (s->listener.socket >= 0)
        close(s->listener.socket);
    json_decref(s->name);
    sluice_service_free(s->service);
    sluice_chat_free(s->chat);
    sluice_vocab_close(s->vocab);
    sluice_model_close(s->model);
    free(s);
}
