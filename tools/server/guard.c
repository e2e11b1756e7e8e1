/* Who may ask. A web page can make its visitor's browser call a local server: directly, which shows in
 * Origin, or through a name of its own that it points at this machine, which shows in Host. */
#include "exchange.h"

/* OpenSSL's newer calls allocate, and once they have failed to start they never work. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>
#include <unistd.h>

enum { MOST_NAME = 256 };

/* The length without any white space at the end, which libmicrohttpd leaves in a header's value. */
static size_t without_spaces(const char *text, size_t length) {
    while (length && (text[length - 1] == ' ' || text[length - 1] == '\t'))
        length--;
    return length;
}

/* Moves *item to the next in a list with commas, and gives its length: 0 at the end. */
static size_t next_item(const char **item, size_t last_length) {
    if (!*item)
        return 0;
    *item += last_length + strspn(*item + last_length, ", \t");
    return without_spaces(*item, strcspn(*item, ","));
}

static bool is_listed(const server *s, const char *setting, const char *name) {
    const char *item = sluice_config_get(s->config, setting);
    for (size_t length = 0; (length = next_item(&item, length));) {
        size_t compared = length - (item[length - 1] == '/'); /* as copied from the address bar */
        if ((length == 1 && *item == '*') || (strlen(name) == compared && !strncasecmp(item, name, compared)))
            return true;
    }
    return false;
}

/* The name in "name:port" or "[address]:port". It is empty if there is anything else. */
static void split_name(const char *authority, char name[MOST_NAME]) {
    bool is_bracketed = *authority == '[';
    const char *start = authority + is_bracketed;
    size_t length = strcspn(start, is_bracketed ? "]" : ":");
    const char *rest = start + length + (start[length] == ']');
    if (*rest == ':')
        rest += 1 + strspn(rest + 1, "0123456789");
    snprintf(name, MOST_NAME, "%.*s", *rest || length >= MOST_NAME ? 0 : (int)length, start);
}

static bool is_local(const char *name) {
    bool is_loopback;
    return !strcasecmp(name, "localhost") || (is_address(name, &is_loopback) && is_loopback);
}

/* Nobody else can point a number, or this machine's own name, at the server. */
static bool names_machine(const char *name) {
    bool is_loopback;
    char own[HOST_NAME_MAX + 1] = "";
    return is_address(name, &is_loopback) || (!gethostname(own, sizeof own - 1) && !strcasecmp(name, own));
}

static bool knows_host(const server *s, const char *host) {
    char name[MOST_NAME];
    split_name(host, name);
    return is_local(name) || !strcasecmp(name, sluice_config_get(s->config, "host")) ||
           is_listed(s, "allowed-hosts", name) || is_listed(s, "allowed-hosts", host) ||
           (!s->listener.is_loopback && names_machine(name));
}

static bool knows_origin(const server *s, const char *host, const char *origin) {
    const char *slashes = strstr(origin, "://"), *authority = slashes ? slashes + 3 : "";
    char name[MOST_NAME];
    split_name(authority, name);
    return is_local(name) || (*name && host && !strcasecmp(authority, host)) ||
           is_listed(s, "allowed-origins", origin);
}

bool guard_site(exchange *x, const char *host, const char *origin) {
    if (host && !knows_host(x->server, host))
        refuse_with(x, 403, "foreign_host",
                    "the Host '%.200s' is not this server's; to accept it, add it to --allowed-hosts", host);
    else if (origin && !knows_origin(x->server, host, origin))
        refuse_with(x, 403, "foreign_origin",
                    "pages from '%.200s' may not call this server; to let them, add it to --allowed-origins",
                    origin);
    return !x->status;
}

static bool digest(const char *text, size_t length, unsigned char *sum) {
    SHA256_CTX hash;
    return SHA256_Init(&hash) && SHA256_Update(&hash, text, length) && SHA256_Final(sum, &hash);
}

/* Compares digests, so that the time tells nothing of a key, not even its length. */
static bool is_key(const char *keys, const char *given) {
    unsigned char theirs[SHA256_DIGEST_LENGTH], ours[SHA256_DIGEST_LENGTH];
    bool matches = false;
    if (!given)
        return false;
    given += strspn(given, " ");
    if (!digest(given, without_spaces(given, strlen(given)), theirs))
        return false;
    for (size_t length = 0; (length = next_item(&keys, length));)
        matches |= digest(keys, length, ours) && !CRYPTO_memcmp(ours, theirs, sizeof ours);
    return matches;
}

bool guard_key(exchange *x, const char *authorization, const char *api_key) {
    static const char scheme[] = "Bearer ";
    const char *keys = sluice_config_get(x->server->config, "api-key");
    bool is_bearer = authorization && !strncasecmp(authorization, scheme, strlen(scheme));
    if (keys && !is_key(keys, is_bearer ? authorization + strlen(scheme) : NULL) && !is_key(keys, api_key))
        refuse_with(
            x, 401, "invalid_api_key",
            "the API key is missing or wrong; send it as 'Authorization: Bearer KEY' or 'x-api-key: KEY'");
    return !x->status;
}
