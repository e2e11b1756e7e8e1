/* The listening socket, which stays on loopback unless the settings allow more. */
#include "shared.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>

bool is_address(const char *text, bool *is_loopback) {
    uint8_t four[4];
    struct in6_addr six;
    if (inet_pton(AF_INET, text, four) == 1)
        *is_loopback = four[0] == IN_LOOPBACKNET;
    else if (inet_pton(AF_INET6, text, &six) == 1)
        *is_loopback = IN6_IS_ADDR_LOOPBACK(&six);
    else
        return false;
    return true;
}

static bool is_on(const char *value) {
    return value && (!strcasecmp(value, "on") || !strcasecmp(value, "true") || !strcasecmp(value, "yes") ||
                     !strcmp(value, "1"));
}

static bool describe(listener *l, const struct sockaddr *address, socklen_t size, sluice_error *err) {
    char host[64], port[8];
    int fault =
        getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    if (fault)
        return CLI_FAIL(err, "cannot name the server's address: %s", gai_strerror(fault));
    is_address(host, &l->is_loopback);
    bool is_six = address->sa_family == AF_INET6;
    snprintf(l->url, sizeof l->url, "http://%s%s%s:%s", is_six ? "[" : "", host, is_six ? "]" : "", port);
    return true;
}

static bool refuse_address(const listener *l, sluice_error *err) {
    return CLI_FAIL(err, "cannot listen on %s: %s; choose another --host or --port", l->url, strerror(errno));
}

static bool bind_address(listener *l, const struct addrinfo *found, const sluice_config *config,
                         sluice_error *err) {
    if (!describe(l, found->ai_addr, found->ai_addrlen, err))
        return false;
    if (!l->is_loopback && !sluice_config_get(config, "api-key") &&
        !is_on(sluice_config_get(config, "no-api-key")))
        return CLI_FAIL(err,
                        "--host %.100s lets other machines connect; give --api-key KEY, or --no-api-key to "
                        "let anyone in",
                        sluice_config_get(config, "host"));
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    l->socket = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (l->socket < 0 || setsockopt(l->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(l->socket, found->ai_addr, found->ai_addrlen) ||
        getsockname(l->socket, (struct sockaddr *)&bound, &size))
        return refuse_address(l, err);
    return describe(l, (struct sockaddr *)&bound, size, err); /* port 0 has become a real one */
}

bool listener_bind(listener *l, const sluice_config *config, sluice_error *err) {
    *l = (listener){.socket = -1};
    const char *host = sluice_config_get(config, "host");
    char port[16];
    snprintf(port, sizeof port, "%d", cli_setting_number(config, "port"));
    struct addrinfo *found;
    int fault = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (fault)
        return CLI_FAIL(err, "--host %.100s is no address of this machine: %s", host, gai_strerror(fault));
    /* Of a name's addresses, every client tries the IPv4 one. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    bool ok = bind_address(l, chosen, config, err);
    freeaddrinfo(found);
    return ok;
}

bool listener_listen(const listener *l, sluice_error *err) {
    return !listen(l->socket, MOST_CONNECTIONS) || refuse_address(l, err);
}
