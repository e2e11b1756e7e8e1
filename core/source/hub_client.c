/* The hub's API. Names and hashes in its answers become paths on disk, so each is checked here. */
#include "source/hub_client.h"

#include "base/json.h"
#include "source/hub_settings.h"

#include <ctype.h>
#include <string.h>

enum { MAX_PAGES = 200, MAX_PATH_BYTES = 512 };
#define MAX_FILE_BYTES (INT64_C(1) << 44) /* sums of sizes cannot overflow */

bool hub_client_open(hub_client *client, arena *a, const char *repository, sluice_error *err) {
    *client = (hub_client){.memory = a, .repository = repository, .endpoint = hub_endpoint(a, err)};
    const char *token = NULL;
    if (!client->endpoint || !hub_token(a, &token, err))
        return false;
    client->has_token = token;
    client->http = download_open(token, hub_stall_seconds(), err);
    return client->http;
}

void hub_client_close(hub_client *client) {
    download_close(client->http);
}

static const char *advice(const hub_client *client) {
    int failure = download_failure(client->http);
    switch (failure) {
    case DOWNLOAD_NO_ANSWER:
        return "check the network, any proxy and HF_ENDPOINT, then run again";
    case 401: /* also the answer for a repository that does not exist */
        return client->has_token
                   ? "check the name, or else the token was not accepted; set HF_TOKEN to a valid one"
                   : "check the name; if the repository is private or gated, " HUB_GET_ACCESS;
    case 403:
        return "access is refused; if the repository is gated, " HUB_GET_ACCESS;
    case 404:
        return "it does not exist, or is private; check the name and HF_TOKEN";
    case 429:
        return client->has_token
                   ? "too many requests; wait a few minutes and run again"
                   : "too many requests; wait a few minutes, or set HF_TOKEN for a higher limit";
    default:
        return failure >= 500 ? "the hub is in trouble; try again later" : NULL;
    }
}

static bool fail_with_advice(const hub_client *client, sluice_error *err) {
    const char *fix = advice(client);
    return fix && FAIL(err, "%s; %s", err->message, fix);
}

static bool fail_foreign(sluice_error *err) {
    return FAIL(err, "the answer is not a Hugging Face hub's; check HF_ENDPOINT and any proxy");
}

static json_t *ask(hub_client *client, const char *topic, const char *revision, const char *query,
                   sluice_error *err) {
    const char *url = arena_printf(client->memory, err, "%s/api/models/%s/%s/%s%s", client->endpoint,
                                   client->repository, topic, revision, query);
    if (!url)
        return NULL;
    buffer text = {0};
    json_t *answer = NULL;
    if (!download_text(client->http, url, &text, err))
        fail_with_advice(client, err);
    else if (!(answer = sluice_json_load(text.data, text.size, 0, &(json_error_t){0})))
        fail_foreign(err);
    buffer_free(&text);
    return answer;
}

static bool is_hexadecimal(const char *text, size_t digits) {
    return text && strspn(text, "0123456789abcdef") == digits && !text[digits];
}

bool hub_is_commit(const char *text) {
    return is_hexadecimal(text, 40);
}

const char *hub_client_commit(hub_client *client, sluice_error *err) {
    /* Only the hash is asked for: the rest includes the model card, which can hold any JSON at all. */
    json_t *answer = ask(client, "revision", "main", "?expand=sha", err);
    if (!answer)
        return NULL;
    const char *given = json_string_value(json_object_get(answer, "sha")), *commit = NULL;
    if (hub_is_commit(given))
        commit = arena_text(client->memory, given, strlen(given), err);
    else
        fail_foreign(err);
    json_decref(answer);
    return commit;
}

/* Only the query of a link to the next page is used, so paging cannot take the token to another host. */
static bool read_pages(hub_client *client, const char *commit, json_t *tree, sluice_error *err) {
    const char *query = "?recursive=true&expand=false";
    for (int pages = 0; query; query = download_next_query(client->http)) {
        if (++pages > MAX_PAGES)
            return FAIL(err, "its list of files is longer than the limit of %d pages", MAX_PAGES);
        json_t *page = ask(client, "tree", commit, query, err);
        if (!page)
            return false;
        bool added = json_array_extend(tree, page) == 0;
        json_decref(page);
        if (!added)
            return fail_foreign(err);
    }
    return true;
}

json_t *hub_client_tree(hub_client *client, const char *commit, sluice_error *err) {
    json_t *tree = json_array();
    if (tree ? read_pages(client, commit, tree, err) : FAIL_MEMORY(err))
        return tree;
    json_decref(tree);
    return NULL;
}

/* Relative, printable, and with no part that is empty or starts with a dot. */
static bool is_safe_path(const char *path) {
    char previous = '/';
    for (const char *c = path; *c; previous = *c++)
        if (iscntrl((unsigned char)*c) || (previous == '/' && (*c == '/' || *c == '.')))
            return false;
    return previous != '/' && strlen(path) <= MAX_PATH_BYTES;
}

static bool add_entry(arena *a, const json_t *entry, hub_files *list, sluice_error *err) {
    const char *type = json_string_value(json_object_get(entry, "type"));
    const char *path = json_string_value(json_object_get(entry, "path"));
    if (!type || strcmp(type, "file") != 0 || !path || !is_safe_path(path))
        return true;
    const json_t *large = json_object_get(entry, "lfs");
    const json_t *content = json_is_object(large) ? large : entry, *size = json_object_get(content, "size");
    if (!json_is_integer(size) || json_integer_value(size) < 0 || json_integer_value(size) > MAX_FILE_BYTES)
        return FAIL(err, "the hub lists no valid size for %s", path);
    hub_file file = {arena_text(a, path, strlen(path), err), (uint64_t)json_integer_value(size), NULL};
    const char *hash = json_string_value(json_object_get(content, "oid"));
    size_t digits = content == large ? 64 : 40;
    if (is_hexadecimal(hash, digits) && !(file.hash = arena_text(a, hash, digits, err)))
        return false;
    return file.path && hub_files_add(a, list, file, err);
}

bool hub_tree_files(arena *a, const json_t *tree, hub_files *list, sluice_error *err) {
    for (size_t i = 0; i < json_array_size(tree); i++)
        if (!add_entry(a, json_array_get(tree, i), list, err))
            return false;
    return true;
}

static bool append_escaped(buffer *url, const char *path, sluice_error *err) {
    for (const unsigned char *c = (const unsigned char *)path; *c; c++) {
        bool plain = *c < 0x80 && (isalnum(*c) || strchr("/-._~", *c));
        if (!(plain ? buffer_append(url, c, 1, err) : buffer_printf(url, err, "%%%02X", *c)))
            return false;
    }
    return true;
}

bool hub_client_download(hub_client *client, const char *commit, const char *path, download_order order,
                         sluice_error *err) {
    buffer url = {0};
    bool ok = buffer_printf(&url, err, "%s/%s/resolve/%s/", client->endpoint, client->repository, commit) &&
              append_escaped(&url, path, err);
    order.url = url.data;
    ok = ok && (download_file(client->http, &order, err) || fail_with_advice(client, err));
    buffer_free(&url);
    return ok || FAIL_WITHIN(err, "cannot download %s", path);
}
