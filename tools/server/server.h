/* The HTTP server, as the commands see it. */
#ifndef SLUICE_SERVER_H
#define SLUICE_SERVER_H

#include "sluice.h"

typedef struct server server;

typedef struct {
    bool logs_requests, has_page;
} server_options;

/* Takes the address, loads the model and starts to answer. `config` must outlive the server. */
server *server_start(const sluice_config *config, server_options options, sluice_error *err);
/* "http://127.0.0.1:8080" */
const char *server_url(const server *s);
/* Fails the requests that are under way, and frees it. Accepts NULL. */
void server_stop(server *s);

#endif
