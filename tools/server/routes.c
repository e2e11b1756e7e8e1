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
    {"/plan", handle_plan, .is_post = false},
    {"/metrics", handle_metrics, .is_post = false},
    {"/health", handle_health, .needs_no_key = true},
    {0},
};

/* It holds nothing about the model or the machine, and asks for the key itself. */
static const route page = {"the page", handle_page, .needs_no_key = true};

static bool matches(const route *r, const char *path) {
    size_t length = strlen(r->path);
    return !strncmp(path, r->path, length) && (!path[length] || r->path[length - 1] == '/');
}

const route *find_route(const server *s, const char *path) {
    if (s->options.has_page && is_page_file(path))
        return &page;
    const char *unversioned = strncmp(path, "/v1/", 4) ? path : path + 3;
    for (const route *r = routes; r->path; r++)
        if (matches(r, path) || matches(r, unversioned))
            return r;
    return NULL;
}

void check_route(exchange *x, const route *r, const char *method) {
    if (!r) {
        refuse_with(x, 404, NULL, "there is no route %.200s; chat is at /v1/chat/completions", x->path);
        return;
    }
    x->methods = r->is_post ? "POST" : "GET, HEAD";
    bool is_taken = r->is_post ? !strcmp(method, "POST") : !strcmp(method, "GET") || !strcmp(method, "HEAD");
    if (!is_taken)
        refuse_with(x, 405, NULL, "%.200s takes %s", x->path, x->methods);
}
