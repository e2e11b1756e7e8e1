/* The routes. A handler refuses, writes its answer, or starts a generation. */
#ifndef SLUICE_SERVER_ROUTES_H
#define SLUICE_SERVER_ROUTES_H

#include "exchange.h"

typedef struct {
    const char *path; /* also found with /v1 before it; one that ends with a slash takes any name after it */
    void (*handle)(exchange *x);
    bool is_post;
    bool needs_no_key;
} route;

/* routes.c: NULL if there is none. */
const route *find_route(const server *s, const char *path);
/* Refuses unless there is a route, and it takes the method. */
void check_route(exchange *x, const route *r, const char *method);

/* page.c */
bool is_page_file(const char *path);
void handle_page(exchange *x);

/* chat_request.c, completions.c */
void handle_chat_completions(exchange *x);
void handle_apply_template(exchange *x);
void handle_completions(exchange *x);

/* messages_request.c */
void handle_messages(exchange *x);
void handle_count_tokens(exchange *x);

/* responses_request.c */
void handle_responses(exchange *x);

/* llama_completion.c, tokenizing.c */
void handle_completion(exchange *x);
void handle_infill(exchange *x);
void handle_tokenize(exchange *x);
void handle_detokenize(exchange *x);

/* status.c, metrics.c */
void handle_health(exchange *x);
void handle_models(exchange *x);
void handle_model(exchange *x);
void handle_props(exchange *x);
void handle_plan(exchange *x);
void handle_metrics(exchange *x);

#endif
