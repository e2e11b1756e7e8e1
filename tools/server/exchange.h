/* One request and its answer, apart from the HTTP library.
 *
 * The first refusal sticks. So a handler reads all its fields, with fallbacks for the wrong ones, and asks
 * once whether the request is still good. */
#ifndef SLUICE_SERVER_EXCHANGE_H
#define SLUICE_SERVER_EXCHANGE_H

#include "shared.h"

/* Grows as needed. A zeroed one is empty; release `data` with free. */
typedef struct {
    char *data;
    size_t length, capacity;
} bytes;

typedef struct generation generation;

typedef struct {
    server *server;
    const char *path;
    const char *methods; /* that the route takes */
    const char *origin;  /* once it has been accepted */
    json_t *body;
    size_t held_bytes; /* its share of the server's */

    unsigned status;  /* of the refusal; 0 while there is none */
    const char *code; /* for programs; may be NULL */
    sluice_error refusal;
    bool lacked_memory; /* so `out` may have gaps */

    const char *content_type; /* NULL for JSON */
    bytes out;                /* not yet sent */
    generation *generation;   /* if there is one, it goes on writing to `out` */
} exchange;

/* refusal.c */

void refuse_with(exchange *x, unsigned status, const char *code, const char *format, ...) CLI_PRINTF(4, 5);
#define REFUSE(x, ...) refuse_with(x, 400, NULL, __VA_ARGS__)
/* Refuses unless `ok`, which is the result of an allocation. Returns it. */
bool had_memory(exchange *x, bool ok);
/* Refuses for the library's error, which is the request's fault unless it is lack of memory. */
void refuse_for(exchange *x, const char *context, const sluice_error *err);
bool is_lack_of_memory(const sluice_error *err);
/* Counts memory against MOST_HELD_MIB, or refuses. */
bool hold_bytes(exchange *x, size_t count);
json_t *refusal_message(const exchange *x);
/* The refusal, in a shape that the clients of every dialect read. */
json_t *describe_refusal(const exchange *x);

/* output.c */

/* A NUL follows the bytes. */
bool add_bytes(exchange *x, bytes *to, const void *data, size_t length);
/* These take the value's reference. A NULL stands for lack of memory. */
void add_json(exchange *x, bytes *to, json_t *value);
void put(exchange *x, json_t *object, const char *key, json_t *value);
void push(exchange *x, json_t *array, json_t *value);
void answer(exchange *x, json_t *value);
/* A server-sent event, with the value's "type" for its name if it has one. */
void send_event(exchange *x, json_t *value);
void send_text(exchange *x, const char *text);
/* A string in which U+FFFD stands for what is not UTF-8. */
json_t *json_from_bytes(const char *data, size_t length);
json_t *json_from_text(const char *text);

/* json_input.c */

/* Parses an object within the limits, or refuses. It may change the text. An exchange without a server holds
 * no bytes for it. */
json_t *parse_json_object(exchange *x, bytes *text);

/* fields.c: members of a JSON object. A null is as good as absent, and a wrong type or range is refused. */

json_t *field(const json_t *object, const char *key);
bool field_is(const json_t *object, const char *key, const char *text);
json_t *field_of(exchange *x, const json_t *object, const char *key, json_type type);
/* Refuses if it is absent, too. */
json_t *field_needed(exchange *x, const json_t *object, const char *key, json_type type);
bool field_switch(exchange *x, const json_t *object, const char *key, bool fallback);
double field_number(exchange *x, const json_t *object, const char *key, double least, double most,
                    double fallback);
int64_t field_integer(exchange *x, const json_t *object, const char *key, int64_t least, int64_t most,
                      int64_t fallback);

/* guard.c: who may ask. Each header may be NULL. */

bool guard_site(exchange *x, const char *host, const char *origin);
bool guard_key(exchange *x, const char *authorization, const char *api_key);

/* http_headers.c: false for lack of memory. */

struct MHD_Response;
bool add_headers(struct MHD_Response *response, const exchange *x);
/* What a browser needs before it lets a page from another origin send `headers`, which may be NULL. */
bool add_permission(struct MHD_Response *response, const char *headers);

#endif
