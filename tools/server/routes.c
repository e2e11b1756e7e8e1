/* The table of routes. */
#include "routes.h"

#include <string.h>

/* The first match wins. As in llama-server, /completions is OpenAI's only with /v1 before it. */
static const route routes[] = {
    {"/chat/completions", handle_chat_completions, .is_post = true},
    {"/v1/completions", handle_completions, .is_post = true},
    {"/responses", handle_responses, .is_post = true},
    {"/messages", handle_messages, .is_post = true},
    {"/messages/count_tokens", handle_count_tokens, .is_post = true},
    {"/completion", handle_completion, .is_post = true},
    {"/completions", handle_completion, .is_post = true},
    {"/infill", handle_infill, .is_post = true},
    {"/tokenize", handle_tokenize, .is_post = true},
    {"/detokenize", handle_detokenize, .is_post = true},
    {"/apply-template", handle_apply_template, .is_post = true},
    {"/models", handle_models, .is_post = false},
    {"/models/", handle_model, .is_post = false},
    {"/props", handle_props, .is_post = false},
    {"/metrics", handle_metrics, .is_post = false},
    {"/health", handle_health, .needs_no_key = true},
    {0},
};

static bool matches(const route *r, const char *path) {
    size_t length = strlen(r->path);
    return !strncmp(path, r->path, length) && (!path[length] || r->path[length - 1] == '/');
}

const route *find_route(exchange *x, const char *method, const char *path) {
    const char *unversioned = strncmp(path, "/v1/", 4) ? path : path + 3;
    const route *r = routes;
    while (r->path && !matches(r, path) && !matches(r, unversioned))
        r++;
    if (!r->path)
        refuse_with(x, 404, NULL, "there is no route %.200s; chat is at /v1/chat/completions", path);
    else if (r->is_post ? !strcmp(method, "POST") : !strcmp(method, "GET") || !strcmp(method, "HEAD"))
        return r;
    else
        refuse_with(x, 405, NULL, "%.200s takes %s", path, r->is_post ? "POST" : "GET");
    return NULL;
}
