#include "source/hub_settings.h"

#include "base/file.h"
#include "base/paths.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_TOKEN_BYTES = 8192, DEFAULT_STALL_SECONDS = 30, MAX_STALL_SECONDS = 3600 };
#define SPACES " \t\r\n"

static const char *name_in_use(const char *name, const char *older) {
    return paths_setting(name) ? name : older;
}

static bool is_on(const char *name) {
    static const char *const yes[] = {"1", "on", "yes", "true"};
    const char *value = paths_setting(name);
    for (size_t i = 0; value && i < COUNT_OF(yes); i++)
        if (!strcasecmp(value, yes[i]))
            return true;
    return false;
}

const char *hub_offline_setting(void) {
    const char *name = name_in_use("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
    return is_on(name) ? name : NULL;
}

bool hub_avoids_links(void) {
    return is_on("HF_HUB_DISABLE_SYMLINKS");
}

static const char *home_folder(arena *a, sluice_error *err) {
    const char *caches = paths_user_cache(a, err);
    return caches ? paths_from_setting(a, "HF_HOME", caches, "huggingface", err) : NULL;
}

const char *hub_cache_folder(arena *a, sluice_error *err) {
    const char *home = home_folder(a, err), *name = name_in_use("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE");
    return home ? paths_from_setting(a, name, home, "hub", err) : NULL;
}

static bool trim_token(arena *a, const char *text, const char *origin, const char **token,
                       sluice_error *err) {
    text += strspn(text, SPACES);
    size_t length = 0;
    while (text[length] > ' ' && text[length] < 0x7f)
        length++;
    if (text[length + strspn(text + length, SPACES)])
        return FAIL(err, "the token in %s is not one word of plain ASCII; copy it again", origin);
    return !length || (*token = arena_text(a, text, length, err));
}

bool hub_token(arena *a, const char **token, sluice_error *err) {
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return true;
    const char *name = name_in_use("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"), *given = paths_setting(name);
    if (given)
        return trim_token(a, given, name, token, err);
    const char *home = home_folder(a, err);
    const char *path = home ? paths_from_setting(a, "HF_TOKEN_PATH", home, "token", err) : NULL;
    if (!path)
        return false;
    buffer text = {0};
    bool ok = access(path, R_OK) ||
              (file_read(path, MAX_TOKEN_BYTES, &text, err) && trim_token(a, text.data, path, token, err));
    buffer_free(&text);
    return ok;
}

long hub_stall_seconds(void) {
    const char *text = paths_setting("HF_HUB_DOWNLOAD_TIMEOUT");
    long seconds = text ? strtol(text, NULL, 10) : 0;
    return seconds > 0 ? MIN(seconds, MAX_STALL_SECONDS) : DEFAULT_STALL_SECONDS;
}

const char *hub_endpoint(arena *a, sluice_error *err) {
    const char *endpoint = paths_setting("HF_ENDPOINT");
    if (!endpoint)
        return "https://huggingface.co";
    if (strncasecmp(endpoint, "https://", 8) != 0 && strncasecmp(endpoint, "http://", 7) != 0) {
        FAIL(err, "HF_ENDPOINT must start with https:// or http://");
        return NULL;
    }
    size_t length = strlen(endpoint);
    while (endpoint[length - 1] == '/')
        length--;
    return arena_text(a, endpoint, length, err);
}
