/* A client of any server with OpenAI's chat completions, which times one streamed reply. */
#ifndef SLUICE_TOOLS_CHAT_CLIENT_H
#define SLUICE_TOOLS_CHAT_CLIENT_H

#include "cli.h"

typedef struct {
    const char *url; /* of the server, with or without /v1 */
    const char *key; /* may be NULL */
} chat_endpoint;

typedef struct {
    double sent, first_token, ended; /* by cli_seconds */
    double prompt_tokens, cached_tokens, reply_tokens;
} timed_reply;

/* Call these before and after all others, from one thread. */
bool chat_client_start(sluice_error *err);
void chat_client_end(void);
/* The request must ask for a stream with its usage. No proxy is used, and no redirect followed. */
bool chat_client_ask(const chat_endpoint *to, const json_t *request, timed_reply *reply, sluice_error *err);

#endif
