/* Requests through libcurl: the token, redirects, ranges and retries. */
#include "source/download.h"

#include "base/log.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_IDLE_TRIES = 5, FIRST_PAUSE_MS = 250, MAX_REDIRECTS = 10, RECEIVE_BYTES = 512 * 1024 };
enum { MAX_WAIT_SECONDS = 600 }; /* the hub counts requests over five minutes */
#define MAX_TEXT_BYTES (64 * MIB)
/* Hugging Face's own client does not ask for more than 50 GB in one request either. */
#define MAX_REQUEST_BYTES (40 * GIB)

struct downloader {
    CURL *curl;
    struct curl_slist *headers;
    char problem[CURL_ERROR_SIZE];
    char next_query[4096];
    char explanation[256]; /* the server's, of a refusal */
    long wait_seconds;     /* that the server asks for before the next request, or -1 */
    int failure;
    bool reached; /* whether the server has ever answered */
};

typedef struct {
    downloader *owner;
    download_sink *sink;
    sluice_error *err;
    bool begun, sink_failed;
} attempt;

static long status_of(const downloader *d) {
    long status = 0;
    return curl_easy_getinfo(d->curl, CURLINFO_RESPONSE_CODE, &status) ? 0 : status;
}

static bool pass_to_sink(attempt *a, const char *bytes, size_t size) {
    download_sink *sink = a->sink;
    if (!a->begun && sink->held && status_of(a->owner) != 206) {
        if (!sink->restart(sink, a->err))
            return false;
        sink->held = 0;
    }
    a->begun = true;
    if (!sink->take(sink, bytes, size, a->err))
        return false;
    sink->held += size;
    return true;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *argument) {
    (void)one;
    attempt *a = argument;
    if (status_of(a->owner) / 100 != 2)
        return size;
    a->sink_failed = !pass_to_sink(a, bytes, size);
    return a->sink_failed ? 0 : size;
}

/* Looks for: <URL?QUERY>; rel="next". Failing is better than passing one page off as all of them. */
static bool note_link(downloader *d, const char *value) {
    const char *next = strstr(value, "rel=\"next\"");
    if (!next)
        return true;
    const char *end = memrchr(value, '>', (size_t)(next - value));
    const char *start = end ? memrchr(value, '<', (size_t)(end - value)) : NULL;
    const char *query = start ? memchr(start, '?', (size_t)(end - start)) : NULL;
    if (!query || (size_t)(end - query) >= sizeof d->next_query)
        return false;
    snprintf(d->next_query, sizeof d->next_query, "%.*s", (int)(end - query), query);
    return true;
}

/* Looks for: "NAME";r=0;t=SECONDS, which says that no requests remain for so long. */
static void note_rate_limit(downloader *d, const char *value) {
    long remaining, seconds;
    if (sscanf(value, "\"%*[^\"]\" ; r = %9ld ; t = %9ld", &remaining, &seconds) == 2 && !remaining)
        d->wait_seconds = seconds;
}

/* It will reach a terminal, so it ends before anything but plain text. */
static void note_explanation(downloader *d, const char *value) {
    int length = 0;
    while (value[length] >= ' ' && value[length] <= '~')
        length++;
    snprintf(d->explanation, sizeof d->explanation, " (%.*s)", MIN(length, (int)sizeof d->explanation - 4),
             value);
}

static bool note_header(downloader *d, const char *name, const char *value) {
    if (!strcasecmp(name, "RateLimit"))
        note_rate_limit(d, value);
    else if (!strcasecmp(name, "Retry-After") && isdigit((unsigned char)*value))
        d->wait_seconds = MAX(d->wait_seconds, strtol(value, NULL, 10));
    else if (!strcasecmp(name, "X-Error-Message"))
        note_explanation(d, value);
    return strcasecmp(name, "Link") != 0 || note_link(d, value);
}

static size_t on_header(char *line, size_t one, size_t size, void *argument) {
    (void)one;
    char *copy = strndup(line, size), *value = copy;
    const char *name = strsep(&value, ":");
    bool ok = name && (!value || note_header(argument, name, value + strspn(value, " \t")));
    free(copy);
    return ok ? size : 0;
}

/* libcurl drops an Authorization header when a redirect changes the host, port or scheme. */
static bool set_token(downloader *d, const char *token, sluice_error *err) {
    buffer line = {0};
    if (buffer_printf(&line, err, "Authorization: Bearer %s", token))
        d->headers = curl_slist_append(NULL, line.data);
    buffer_free(&line);
    return d->headers && !curl_easy_setopt(d->curl, CURLOPT_HTTPHEADER, d->headers);
}

static bool set_options(downloader *d, long stall_seconds) {
    CURL *curl = d->curl;
    return !curl_easy_setopt(curl, CURLOPT_USERAGENT, "sluice/" SLUICE_VERSION) &&
           !curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L) &&
           !curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS) &&
           !curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L) &&
           !curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, stall_seconds) &&
           !curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L) &&
           !curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_seconds) &&
           !curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES) &&
           !curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, d->problem) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body) &&
           !curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header) &&
           !curl_easy_setopt(curl, CURLOPT_HEADERDATA, d);
}

/* HTTP only, and no redirect from an encrypted address to a plain one. */
static CURLcode limit_protocols(CURL *curl, const char *url) {
    bool plain = strncasecmp(url, "https:", 6) != 0;
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    return curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, plain ? "http,https" : "https");
#else
    return curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTPS | (plain ? CURLPROTO_HTTP : 0)));
#endif
}

downloader *download_open(const char *token, long stall_seconds, sluice_error *err) {
    downloader *d = allocate(1, sizeof *d, err);
    if (!d)
        return NULL;
    d->curl = curl_easy_init();
    if (d->curl && set_options(d, stall_seconds) && (!token || set_token(d, token, err)))
        return d;
    FAIL(err, "cannot set up libcurl");
    download_close(d);
    return NULL;
}

void download_close(downloader *d) {
    if (!d)
        return;
    curl_easy_cleanup(d->curl);
    curl_slist_free_all(d->headers);
    free(d);
}

int download_failure(const downloader *d) {
    return d->failure;
}

const char *download_next_query(const downloader *d) {
    return *d->next_query ? d->next_query : NULL;
}

static CURLcode perform(attempt *a, const char *url) {
    downloader *d = a->owner;
    uint64_t held = a->sink->held;
    bool in_parts = a->sink->expected > held + MAX_REQUEST_BYTES;
    char range[48];
    if (in_parts)
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, held, held + MAX_REQUEST_BYTES - 1);
    else
        snprintf(range, sizeof range, "%" PRIu64 "-", held);
    *d->problem = *d->next_query = *d->explanation = 0;
    d->wait_seconds = -1;
    /* CURLOPT_RESUME_FROM would refuse a server that ignores the range. */
    if (curl_easy_setopt(d->curl, CURLOPT_URL, url) || limit_protocols(d->curl, url) ||
        curl_easy_setopt(d->curl, CURLOPT_RANGE, held || in_parts ? range : NULL) ||
        curl_easy_setopt(d->curl, CURLOPT_WRITEDATA, a))
        return CURLE_FAILED_INIT;
    return curl_easy_perform(d->curl);
}

static bool may_pass(const downloader *d, CURLcode code) {
    switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
        return d->reached; /* with no network at all, say so at once */
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return true;
    default:
        return false;
    }
}

typedef enum { COMPLETE, TRY_AGAIN, WAIT_AS_TOLD, GIVE_UP } outcome;

static outcome try_once(downloader *d, const char *url, download_sink *sink, sluice_error *err) {
    attempt a = {.owner = d, .sink = sink, .err = err};
    CURLcode code = perform(&a, url);
    long status = status_of(d);
    d->reached |= status != 0;
    d->failure = DOWNLOAD_OTHER;
    if (a.sink_failed)
        return GIVE_UP;
    if (status >= 400 || (!code && status / 100 != 2)) {
        d->failure = (int)status;
        FAIL(err, "the server answered HTTP %ld%s", status, d->explanation);
        if ((status == 429 || status == 503) && d->wait_seconds >= 0)
            return d->wait_seconds <= MAX_WAIT_SECONDS ? WAIT_AS_TOLD : GIVE_UP;
        return status >= 500 || status == 408 ? TRY_AGAIN : GIVE_UP;
    }
    if (!code && sink->held >= sink->expected)
        return COMPLETE;
    if (code && sink->expected && sink->held == sink->expected)
        return COMPLETE; /* dropped after the last byte */
    d->failure = DOWNLOAD_NO_ANSWER;
    if (!code) {
        FAIL(err, "the answer ended after %" PRIu64 " of %" PRIu64 " bytes", sink->held, sink->expected);
        return TRY_AGAIN;
    }
    FAIL(err, "%s", *d->problem ? d->problem : curl_easy_strerror(code));
    return may_pass(d, code) ? TRY_AGAIN : GIVE_UP;
}

bool download_to_sink(downloader *d, const char *url, download_sink *sink, sluice_error *err) {
    /* Tries that get further than any before them are free, so a long download outlasts many drops. */
    uint64_t furthest = sink->held;
    for (int idle = 0;;) {
        outcome result = try_once(d, url, sink, err);
        idle = sink->held > furthest ? 0 : idle + 1;
        furthest = MAX(furthest, sink->held);
        if (result == COMPLETE || result == GIVE_UP || idle == MAX_IDLE_TRIES)
            return result == COMPLETE;
        long pause = idle ? (long)FIRST_PAUSE_MS << (idle - 1) : 0;
        if (result == WAIT_AS_TOLD) {
            pause += 1000 * d->wait_seconds;
            log_line(SLUICE_LOG_WARNING, "%s; trying again in %ld s", err->message, d->wait_seconds);
        } else {
            log_line(SLUICE_LOG_INFO, "%s; trying again", err->message);
        }
        nanosleep(&(struct timespec){pause / 1000, pause % 1000 * 1000000}, NULL);
    }
}

typedef struct {
    download_sink sink; /* first, for the casts */
    buffer *text;
} text_sink;

static bool take_text(download_sink *sink, const char *bytes, size_t size, sluice_error *err) {
    if (sink->held + size > MAX_TEXT_BYTES)
        return FAIL(err, "the answer is larger than the limit of %" PRIu64 " MiB", MAX_TEXT_BYTES / MIB);
    return buffer_append(((text_sink *)sink)->text, bytes, size, err);
}

static bool restart_text(download_sink *sink, sluice_error *err) {
    (void)err;
    ((text_sink *)sink)->text->size = 0;
    return true;
}

bool download_text(downloader *d, const char *url, buffer *out, sluice_error *err) {
    text_sink body = {{.take = take_text, .restart = restart_text}, out};
    return buffer_append(out, "", 0, err) && download_to_sink(d, url, &body.sink, err);
}
