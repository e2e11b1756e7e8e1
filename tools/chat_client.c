/* Sends a chat request through libcurl, and notes when the events of its reply arrive. */
#include "chat_client.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LINE = 64 << 10, CONNECT_SECONDS = 10 };

typedef struct {
    timed_reply *reply;
    char line[MOST_LINE];
    size_t length;
    char complaint[400]; /* an error event, or the start of what is no event */
} reading;

bool chat_client_start(sluice_error *err) {
    return !curl_global_init(CURL_GLOBAL_DEFAULT) || CLI_FAIL(err, "cannot start libcurl");
}

void chat_client_end(void) {
    curl_global_cleanup();
}

static void read_event(reading *r, const json_t *event) {
    const json_t *delta = json_object_get(json_array_get(json_object_get(event, "choices"), 0), "delta");
    const json_t *usage = json_object_get(event, "usage");
    bool has_token = *cli_text(delta, "content") || *cli_text(delta, "reasoning_content") ||
                     *cli_text(delta, "reasoning") || json_array_size(json_object_get(delta, "tool_calls"));
    if (has_token && !r->reply->first_token)
        r->reply->first_token = cli_seconds();
    if (!json_is_object(usage))
        return;
    r->reply->ended = cli_seconds();
    r->reply->prompt_tokens = cli_number(usage, "prompt_tokens");
    r->reply->reply_tokens = cli_number(usage, "completion_tokens");
    r->reply->cached_tokens = cli_number(json_object_get(usage, "prompt_tokens_details"), "cached_tokens");
}

static void read_line(reading *r) {
    static const char mark[] = "data:";
    r->line[r->length] = '\0';
    r->length = 0;
    bool is_event = !strncmp(r->line, mark, strlen(mark));
    json_t *value = json_loads(r->line + (is_event ? strlen(mark) : 0), JSON_ALLOW_NUL, NULL);
    const char *message = cli_text(json_object_get(value, "error"), "message");
    if (!*r->complaint)
        snprintf(r->complaint, sizeof r->complaint, "%.300s", *message || is_event ? message : r->line);
    read_event(r, value);
    json_decref(value);
}

static size_t on_data(char *data, size_t size, size_t count, void *user) {
    reading *r = user;
    for (size_t i = 0; i < size * count; i++) {
        if (data[i] == '\n')
            read_line(r);
        else if (data[i] != '\r' && r->length < MOST_LINE - 1)
            r->line[r->length++] = data[i];
    }
    return size * count;
}

static bool make_url(const char *base, char *url, size_t size, sluice_error *err) {
    size_t length = strlen(base);
    length -= length && base[length - 1] == '/';
    bool has_version = length >= 3 && !strncmp(base + length - 3, "/v1", 3);
    return (size_t)snprintf(url, size, "%.*s%s/chat/completions", (int)length, base,
                            has_version ? "" : "/v1") < size ||
           CLI_FAIL(err, "--url is too long");
}

static bool transfer(CURL *curl, const chat_endpoint *to, const char *url, const char *body, reading *r,
                     sluice_error *err) {
    /* Without "Expect:", libcurl waits for leave to send a large body. */
    struct curl_slist expect = {.data = "Expect:"}, headers = {"Content-Type: application/json", &expect};
    if (curl_easy_setopt(curl, CURLOPT_URL, url) || curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
        curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
        curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS) ||
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &headers) ||
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body) ||
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data) ||
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, r) ||
        (to->key && (curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER) ||
                     curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, to->key))))
        return CLI_FAIL(err, "libcurl refuses the request's settings");
    r->reply->sent = cli_seconds();
    CURLcode result = curl_easy_perform(curl);
    long status = 0;
    if (result || (result = curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status)))
        return CLI_FAIL(err, "%.200s: %s", url, curl_easy_strerror(result));
    read_line(r);
    if (status != 200)
        return CLI_FAIL(err, "%.200s answered %ld: %s", url, status, r->complaint);
    if (!r->reply->ended)
        return CLI_FAIL(err, "%.200s ended its reply without counting the tokens: %s", url, r->complaint);
    if (!r->reply->first_token) /* none of its tokens had any text */
        r->reply->first_token = r->reply->ended;
    return true;
}

bool chat_client_ask(const chat_endpoint *to, const json_t *request, timed_reply *reply, sluice_error *err) {
    *reply = (timed_reply){0};
    reading r = {.reply = reply};
    char url[2048], *body = json_dumps(request, JSON_COMPACT);
    CURL *curl = curl_easy_init();
    bool ok = ((body && curl) || CLI_FAIL(err, "out of memory")) && make_url(to->url, url, sizeof url, err) &&
              transfer(curl, to, url, body, &r, err);
    curl_easy_cleanup(curl);
    free(body);
    return ok;
}
