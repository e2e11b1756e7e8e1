/* What all requests share: the model, the listening socket and the limits. */
#ifndef SLUICE_SERVER_SHARED_H
#define SLUICE_SERVER_SHARED_H

#include "cli.h"
#include "server.h"
#include "sluice_service.h"

#include <stdatomic.h>

/* docs/limits.md states these. */
enum {
    MOST_HEADER_KIB = 64,
    MOST_BODY_MIB = 32,
    MOST_HELD_MIB = 512, /* for the bodies of all requests together */
    MOST_NESTING = 128,
    MOST_JSON_VALUES = 1 << 20,
    MOST_CONNECTIONS = 512,
    MOST_GENERATIONS = 256, /* queued or running */
    MOST_STOPS = 64,
    MOST_STOP_BYTES = 1024,
    MOST_BIASES = 1 << 18,
    IDLE_SECONDS = 120, /* also the time that a body may take to arrive */
    HEARTBEAT_SECONDS = 5,
    STALL_SECONDS = 30
};

typedef struct {
    int socket;
    bool is_loopback;
    char url[96];
} listener;

struct server {
    const sluice_config *config;
    server_options options;
    listener listener;
    struct MHD_Daemon *daemon;

    sluice_model *model;
    sluice_vocab *vocab;
    sluice_chat *chat; /* NULL if the model has no template that works */
    sluice_error chat_error;
    sluice_service *service;
    json_t *name;
    int32_t token_count, context;
    sluice_infill_tokens infill;
    json_int_t started;

    atomic_bool is_stopping;
    atomic_size_t held_bytes;
    atomic_int requests, generations; /* under way */
    atomic_uint_least64_t refusals, disconnects;
};

/* listener.c */

/* Binds the configured address, if that is safe. Clients are refused until listener_listen. */
bool listener_bind(listener *l, const sluice_config *config, sluice_error *err);
bool listener_listen(const listener *l, sluice_error *err);
/* Whether the text is a numeric address, and then whether it is one of the loopback interface. */
bool is_address(const char *text, bool *is_loopback);

/* http.c */

bool http_start(server *s, sluice_error *err);
void http_stop(server *s);

#endif
