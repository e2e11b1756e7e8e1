/* The headers of an answer. Most tell browsers who may do what with it. */
#include "exchange.h"

#include <microhttpd.h>

/* The page loads from this server and talks to it alone, cannot turn text into markup or code, and cannot be
 * framed. */
#define CONTENT_POLICY                                                                              \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "                                 \
    "require-trusted-types-for 'script'; trusted-types 'none'"

/* libmicrohttpd refuses an empty value. */
static bool add_header(struct MHD_Response *response, const char *name, const char *value) {
    return !value || !*value || MHD_add_response_header(response, name, value) == MHD_YES;
}

bool add_headers(struct MHD_Response *response, const exchange *x) {
    const char *const headers[][2] = {
        {"Content-Type", x->content_type ? x->content_type : "application/json"},
        {"Cache-Control", "no-store"},
        {"X-Accel-Buffering", "no"}, /* or nginx holds a stream back */
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", CONTENT_POLICY},
        /* Scripts and images are fetched without Origin, so the browser must be the one to refuse them. */
        {"Cross-Origin-Resource-Policy", "same-origin"},
        /* Or a site that opened the page could swap it for one of its own that asks for the key. */
        {"Cross-Origin-Opener-Policy", "same-origin"},
        {"Access-Control-Allow-Origin", x->origin},
        {"Access-Control-Expose-Headers", x->origin && x->status == 429 ? "Retry-After" : NULL},
        {"Retry-After", x->status == 429 ? "1" : NULL},
        {"WWW-Authenticate", x->status == 401 ? "Bearer" : NULL},
        {"Allow", x->status == 405 ? x->methods : NULL},
    };
    for (size_t i = 0; i < sizeof headers / sizeof *headers; i++)
        if (!add_header(response, headers[i][0], headers[i][1]))
            return false;
    return true;
}

bool add_permission(struct MHD_Response *response, const char *headers) {
    return add_header(response, "Access-Control-Allow-Methods", "GET, POST") &&
           add_header(response, "Access-Control-Allow-Headers", headers);
}
