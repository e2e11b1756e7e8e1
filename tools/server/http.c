/* HTTP, on libmicrohttpd. Each connection has a thread, which waits for its own reply and nothing else. */
#include "generation.h"
#include "routes.h"

#include <malloc.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    MOST_BODY = MOST_BODY_MIB << 20,
    MOST_HEADER = MOST_HEADER_KIB << 10,
    /* For the headers, a copy of the cookies among them, and the buffers for reading and writing. */
    CONNECTION_MEMORY = 3 * MOST_HEADER,
    BLOCK = 16 << 10,
    LARGE_REQUEST = 4 << 20
};
#define LINGER_SECONDS 2.0
#define FAREWELL_SECONDS 0.3

typedef struct {
    exchange x;
    struct MHD_Connection *connection;
    int socket;
    double began;
    const route *route;
    bool is_preflight; /* a browser asks whether a page may send a request */
    bytes body;
    bool has_unread_body;
    size_t sent; /* of x.out */
} request;

static const char *header(const request *r, const char *name) {
    return MHD_lookup_connection_value(r->connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result queue(request *r, unsigned status, struct MHD_Response *response) {
    if (!response)
        return MHD_NO;
    bool ok = add_headers(response, &r->x) &&
              (!r->is_preflight || add_permission(response, header(r, "Access-Control-Request-Headers"))) &&
              MHD_queue_response(r->connection, status, response) == MHD_YES;
    MHD_destroy_response(response);
    return ok ? MHD_YES : MHD_NO;
}

/* The response takes the bytes over, since it outlives the request. */
static enum MHD_Result send_whole(request *r) {
    exchange *x = &r->x;
    if (x->status) {
        x->out.length = 0;
        x->content_type = NULL;
        answer(x, describe_refusal(x));
    }
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(x->out.length, x->out.data, free);
    if (response)
        x->out = (bytes){0};
    return queue(r, x->status ? x->status : r->is_preflight ? MHD_HTTP_NO_CONTENT : MHD_HTTP_OK, response);
}

/* False if the client has gone. libmicrohttpd would notice only when it next writes. */
static bool await_output(request *r) {
    while (!r->x.out.length && !r->x.generation->is_over) {
        if (poll(&(struct pollfd){.fd = r->socket, .events = POLLRDHUP}, 1, 0) > 0)
            return false;
        generation_advance(r->x.generation);
    }
    return true;
}

static ssize_t read_output(void *user, uint64_t position, char *to, size_t room) {
    (void)position;
    request *r = user;
    bytes *out = &r->x.out;
    if (r->sent == out->length)
        r->sent = out->length = 0;
    if (!await_output(r))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    /* Once a whole reply has been promised, only a broken transfer tells every client that it failed. */
    if (!out->length)
        return r->x.status && (!r->x.generation->streams || r->x.lacked_memory)
                   ? MHD_CONTENT_READER_END_WITH_ERROR
                   : MHD_CONTENT_READER_END_OF_STREAM;
    size_t length = MIN(room, out->length - r->sent);
    memcpy(to, out->data + r->sent, length);
    r->sent += length;
    return (ssize_t)length;
}

/* A whole reply keeps its headers back until the first heartbeat, so that most failures have a status. */
static enum MHD_Result respond(request *r) {
    exchange *x = &r->x;
    if (x->status || r->is_preflight)
        return send_whole(r);
    if (r->route->is_post)
        x->body = parse_json_object(x, &r->body);
    free(r->body.data);
    r->body = (bytes){0};
    if (!x->status)
        r->route->handle(x);
    const generation *g = x->generation;
    if (!g || !g->has_begun)
        return send_whole(r);
    if (!await_output(r))
        return MHD_NO;
    if (!g->streams && g->is_over)
        return send_whole(r);
    return queue(r, MHD_HTTP_OK,
                 MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK, read_output, r, NULL));
}

static bool fits(request *r, unsigned long long body_size) {
    if (body_size > MOST_BODY)
        refuse_with(&r->x, 413, NULL, "the body is larger than the limit of %d MiB", MOST_BODY_MIB);
    return !r->x.status;
}

static bool is_absent_or(const char *value, const char *word) {
    return !value || !strcasecmp(value, word);
}

/* libmicrohttpd takes a body in an unknown transfer coding to last until the connection ends. */
static void check_framing(request *r) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(r->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);
    if (info && info->header_size > MOST_HEADER)
        refuse_with(&r->x, 431, NULL, "the headers, with any cookies, are larger than the limit of %d KiB",
                    MOST_HEADER_KIB);
    if (!is_absent_or(header(r, "Transfer-Encoding"), "chunked") ||
        !is_absent_or(header(r, "Content-Encoding"), "identity"))
        refuse_with(&r->x, 415, NULL, "this server reads no compressed bodies; send plain JSON");
}

/* The key comes first, so that a client without it does not learn which routes there are. */
static void check_access(request *r, const char *method) {
    exchange *x = &r->x;
    if (!guard_site(x, header(r, "Host"), header(r, "Origin")))
        return;
    x->origin = header(r, "Origin");
    r->is_preflight = !strcmp(method, "OPTIONS");
    if (r->is_preflight)
        return;
    r->route = find_route(x->server, x->path);
    if (!r->route || !r->route->needs_no_key)
        guard_key(x, header(r, "Authorization"), header(r, "x-api-key"));
    check_route(x, r->route, method);
}

/* What the headers show to be wrong is refused before any of the body is kept. An answer at this point makes
 * libmicrohttpd close the connection, so without a body it waits for the next call. */
static enum MHD_Result admit(request *r, const char *method) {
    const char *declared = header(r, "Content-Length");
    unsigned long long size = declared ? strtoull(declared, NULL, 10) : 0;
    check_access(r, method);
    check_framing(r);
    r->has_unread_body = !fits(r, size) && (size || header(r, "Transfer-Encoding"));
    return r->has_unread_body ? send_whole(r) : MHD_YES;
}

/* libmicrohttpd cannot answer in the middle of a body, so the rest of a refused one is dropped. */
static enum MHD_Result receive(request *r, const char *data, size_t size) {
    exchange *x = &r->x;
    if (!(fits(r, r->body.length + size) && hold_bytes(x, size) && add_bytes(x, &r->body, data, size))) {
        free(r->body.data);
        r->body = (bytes){0};
        x->server->held_bytes -= x->held_bytes;
        x->held_bytes = 0;
    }
    return cli_seconds() - r->began < IDLE_SECONDS ? MHD_YES : MHD_NO;
}

/* Called once for the headers, once for each piece of the body, and once more at its end. */
static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *size,
                                  void **state) {
    (void)version;
    request *r = *state;
    if (r) {
        size_t received = *size;
        *size = 0;
        return received ? receive(r, data, received) : respond(r);
    }
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    *state = r = info ? malloc(sizeof *r) : NULL;
    if (!r)
        return MHD_NO;
    *r = (request){.x = {.server = user, .path = path},
                   .connection = connection,
                   .socket = info->connect_fd,
                   .began = cli_seconds()};
    r->x.server->requests++;
    return admit(r, method);
}

/* Closing a socket with unread data resets it, and a client that is still sending would lose the refusal. */
static void linger(const request *r) {
    char dropped[BLOCK];
    double end = cli_seconds() + LINGER_SECONDS;
    shutdown(r->socket, SHUT_WR);
    while (cli_seconds() < end && !r->x.server->is_stopping) {
        int ready = poll(&(struct pollfd){.fd = r->socket, .events = POLLIN}, 1, 100);
        if (ready && recv(r->socket, dropped, sizeof dropped, MSG_DONTWAIT) <= 0)
            return;
    }
}

/* A refusal's message and an unknown path may quote the request, so neither is logged. */
static void log_request(const request *r) {
    const exchange *x = &r->x;
    const char *path = r->route ? r->route->path : "a request";
    if (x->status >= 500)
        cli_log("%s: failed with %u: %s", path, x->status, x->refusal.message);
    else if (x->status)
        cli_log("%s: refused with %u %s", path, x->status,
                x->code ? x->code : MHD_get_reason_phrase_for(x->status));
    else if (x->generation && x->generation->has_begun)
        generation_log(x->generation, path);
}

static void on_completed(void *user, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how) {
    (void)connection;
    server *s = user;
    request *r = *state;
    if (!r)
        return;
    if (s->options.logs_requests)
        log_request(r);
    s->refusals += r->x.status != 0;
    generation_free(r->x.generation);
    json_decref(r->x.body);
    free(r->x.out.data);
    free(r->body.data);
    s->held_bytes -= r->x.held_bytes;
    s->requests--;
    if (r->x.held_bytes > LARGE_REQUEST) /* or each thread's heap stays as large as it has ever been */
        malloc_trim(0);
    if (r->has_unread_body && how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        linger(r);
    free(r);
    *state = NULL;
}

bool http_start(server *s, sluice_error *err) {
    json_object_seed(0); /* before there are threads to race for it */
    s->daemon =
        MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
                         NULL, on_request, s, MHD_OPTION_LISTEN_SOCKET, s->listener.socket,
                         MHD_OPTION_NOTIFY_COMPLETED, on_completed, s, MHD_OPTION_CONNECTION_LIMIT,
                         (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY, MHD_OPTION_END);
    s->listener.socket = -1; /* the daemon closes it */
    return s->daemon || CLI_FAIL(err, "cannot start the HTTP server on %s", s->listener.url);
}

void http_stop(server *s) {
    if (!s->daemon)
        return;
    /* The streams get a moment to tell their clients why they end. */
    for (double end = cli_seconds() + FAREWELL_SECONDS; s->requests && cli_seconds() < end;)
        usleep(10000);
    MHD_stop_daemon(s->daemon);
}
