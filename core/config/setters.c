/* How each kind of value is checked and stored. */
#include "base/json.h"
#include "config/options.h"
#include "config/words.h"
#include "sluice_ops.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool store(const assignment *a, const void *value, size_t size) {
    if (a->setting->field)
        memcpy((char *)a->config + a->setting->field, value, size);
    return true;
}

static bool store_text(const assignment *a, const char *text) {
    return store(a, (const void *)&text, sizeof text);
}

/* Hands the value to the setting that this one is another spelling of. */
static bool pass_on(const assignment *a, const char *name, const char *value, sluice_error *err) {
    assignment passed = *a;
    passed.setting = setting_named(name);
    passed.value = value;
    return value && config_assign(passed, err);
}

bool set_switch(assignment *a, sluice_error *err) {
    bool on;
    return parse_switch(a->value, &on, err) && store(a, &on, sizeof on);
}

bool set_opposite(assignment *a, sluice_error *err) {
    bool on;
    const char *name = arena_printf(&a->config->memory, err, "no-%s", a->setting->option.name);
    return name && parse_switch(a->value, &on, err) && pass_on(a, name, on ? "off" : "on", err);
}

bool set_integer(assignment *a, sluice_error *err) {
    int64_t number;
    if (!parse_integer(a->value, (int64_t)a->setting->least, (int64_t)a->setting->most, &number, err))
        return false;
    a->value = arena_printf(&a->config->memory, err, "%" PRId64, number);
    return a->value && store(a, &(int32_t){(int32_t)number}, sizeof(int32_t));
}

/* llama.cpp writes "auto" as -1. Either stands for the least value. */
bool set_count(assignment *a, sluice_error *err) {
    if (!same_name(a->value, "auto") && strcmp(a->value, "-1") != 0)
        return set_integer(a, err);
    a->value = "auto";
    return store(a, &(int32_t){(int32_t)a->setting->least}, sizeof(int32_t));
}

bool set_real(assignment *a, sluice_error *err) {
    double number;
    return parse_real(a->value, a->setting->least, a->setting->most, &number, err) &&
           store(a, &(float){(float)number}, sizeof(float));
}

bool set_seed(assignment *a, sluice_error *err) {
    int64_t seed;
    return parse_integer(a->value, -1, INT64_MAX, &seed, err) && store(a, &seed, sizeof seed);
}

bool set_text(assignment *a, sluice_error *err) {
    (void)err;
    return store_text(a, a->value);
}

bool set_names(assignment *a, sluice_error *err) {
    if (same_name(a->value, "auto"))
        return store_text(a, NULL);
    if (same_name(a->value, "none")) /* llama.cpp's way to ask for no GPU */
        a->value = "cpu";
    size_t size = strlen(a->value) + 1;
    char *rest = arena_text(&a->config->memory, a->value, size - 1, err);
    char *list = rest ? arena_alloc(&a->config->memory, size, 1, err) : NULL;
    for (char *end = list; end && rest;) {
        const char *name = device_name(&a->config->memory, trim(strsep(&rest, ",")), err);
        if (!name)
            return false;
        end = stpcpy(stpcpy(end, end == list ? "" : ","), name);
    }
    return list && store_text(a, list);
}

bool set_choice(assignment *a, sluice_error *err) {
    const char *const *choices = a->setting->choices;
    const char *nearest = NULL;
    bool on;
    const char *value = parse_switch(a->value, &on, err) && on ? "on" : a->value;
    for (size_t i = 0; choices[i]; i++)
        nearest = sluice_nearer_name(value, nearest, choices[i]);
    if (same_name(value, nearest))
        return true;
    if (a->setting->refusal)
        return FAIL(err, "'%.100s' is not supported: %s; use %s", a->value, a->setting->refusal, nearest);
    return FAIL(err, "there is no choice '%.100s'; the nearest is %s", a->value, nearest);
}

bool set_cache_type(assignment *a, sluice_error *err) {
    bool quantised = same_name(a->value, "q8_0");
    if (!quantised && !same_name(a->value, "f16"))
        return FAIL(err, "'%.100s' is not supported for the KV cache; use f16 or q8_0", a->value);
    a->value = quantised ? "q8_0" : "f16";
    return store(a, &(uint32_t){quantised ? SLUICE_Q8_0 : SLUICE_F16}, sizeof(uint32_t));
}

/* Sets both, and overrides a type that was given for either alone. */
bool set_cache_types(assignment *a, sluice_error *err) {
    static const char *const halves[] = {"cache-type-k", "cache-type-v"};
    bool ok = set_cache_type(a, err);
    for (size_t i = 0; ok && i < COUNT_OF(halves); i++)
        ok = !config_given(a->config, setting_named(halves[i]), NULL) || pass_on(a, halves[i], a->value, err);
    if (ok)
        a->config->value_format = a->config->key_format;
    return ok;
}

/* llama.cpp has several ways to draft from n-grams, and we have one. */
bool set_draft_kinds(assignment *a, sluice_error *err) {
    uint32_t kinds = 0;
    char *rest = arena_text(&a->config->memory, a->value, strlen(a->value), err);
    if (!rest)
        return false;
    while (rest) {
        const char *name = trim(strsep(&rest, ","));
        if (same_name(name, "auto"))
            kinds |= DRAFT_NGRAMS | DRAFT_MODEL;
        else if (same_name(name, "draft-simple"))
            kinds |= DRAFT_MODEL;
        else if (!strncasecmp(name, "ngram", strlen("ngram")))
            kinds |= DRAFT_NGRAMS;
        else if (!same_name(name, "none"))
            return FAIL(err, "'%.100s' is not supported; use none, ngram-simple, draft-simple or auto", name);
    }
    return store(a, &kinds, sizeof kinds);
}

bool refuse(assignment *a, sluice_error *err) {
    return FAIL(err, "%s; leave it out", a->setting->refusal);
}

bool set_json(assignment *a, sluice_error *err) {
    json_error_t fault;
    json_t *json = sluice_json_load(a->value, strlen(a->value), JSON_ALLOW_NUL | JSON_DECODE_ANY, &fault);
    if (json_lacked_memory(json, &fault))
        return FAIL_MEMORY(err);
    if (!json)
        return FAIL(err, "'%.200s' is not JSON: %s", a->value, fault.text);
    bool is_object = json_is_object(json);
    json_decref(json);
    if (!is_object)
        return FAIL(err, "expected a JSON object, such as {\"enable_thinking\": false}");
    /* Line breaks in valid JSON are only spacing, and an INI value has none. */
    char *line = arena_text(&a->config->memory, a->value, strlen(a->value), err);
    for (char *c = line; c && (c = strpbrk(c, "\r\n"));)
        *c = ' ';
    a->value = line;
    return line && store_text(a, line);
}

/* Expands ~/, and starts a relative path in an INI file from that file's folder. */
bool set_path(assignment *a, sluice_error *err) {
    const char *slash = a->file ? strrchr(a->file, '/') : NULL;
    if (!strncmp(a->value, "~/", 2)) {
        const char *home = getenv("HOME");
        if (!home)
            return FAIL(err, "HOME is not set, so ~/ means nothing; write the whole path");
        a->value = arena_printf(&a->config->memory, err, "%s%s", home, a->value + 1);
    } else if (slash && a->value[0] != '/' && strncmp(a->value, "hf:", 3) != 0) {
        a->value =
            arena_printf(&a->config->memory, err, "%.*s/%s", (int)(slash - a->file), a->file, a->value);
    }
    return a->value && store_text(a, a->value);
}

bool set_repository(assignment *a, sluice_error *err) {
    const char *scheme = strncmp(a->value, "hf:", 3) != 0 ? "hf:" : "";
    return pass_on(a, "model", arena_printf(&a->config->memory, err, "%s%s", scheme, a->value), err);
}

bool set_plugin(assignment *a, sluice_error *err) {
    sluice_config *config = a->config;
    const char **plugins = (const char **)array_with_room(&config->memory, (void *)config->plugins,
                                                          config->plugin_count, sizeof *plugins, err);
    if (!plugins || !set_path(a, err))
        return false;
    plugins[config->plugin_count++] = a->value;
    config->plugins = plugins;
    return true;
}

bool set_kernels(assignment *a, sluice_error *err) {
    device_settings *settings = config_device(a->config, a->device, a->origin, err);
    if (settings)
        settings->kernels = same_name(a->value, "auto") ? NULL : a->value;
    return settings;
}

bool set_size(assignment *a, sluice_error *err) {
    uint64_t bytes = 0;
    return (same_name(a->value, "auto") || parse_size(a->value, &bytes, err)) &&
           store(a, &bytes, sizeof bytes);
}

bool set_memory(assignment *a, sluice_error *err) {
    uint64_t bytes = 0;
    if (!same_name(a->value, "auto") && !parse_size(a->value, &bytes, err))
        return false;
    device_settings *settings = config_device(a->config, a->device, a->origin, err);
    if (settings)
        settings->memory = bytes;
    return settings;
}

bool set_expert_cache(assignment *a, sluice_error *err) {
    uint64_t bytes = 0;
    cache_setting cache = same_name(a->value, "auto")  ? CACHE_AUTO
                          : same_name(a->value, "off") ? CACHE_OFF
                                                       : CACHE_SIZED;
    if (cache == CACHE_SIZED && !parse_size(a->value, &bytes, err))
        return false;
    if (cache == CACHE_SIZED && !strcmp(a->device, "cpu"))
        return FAIL(err, "only a GPU has a cache of experts; name one, as in cuda0=4GiB");
    device_settings *settings = config_device(a->config, a->device, a->origin, err);
    if (settings) {
        settings->expert_cache = cache;
        settings->expert_cache_bytes = bytes;
    }
    return settings;
}

bool set_weights(assignment *a, sluice_error *err) {
    device_settings *settings =
        set_choice(a, err) ? config_device(a->config, a->device, a->origin, err) : NULL;
    if (settings)
        settings->maps_weights = same_name(a->value, "mapped");
    return settings;
}

bool set_host_experts(assignment *a, sluice_error *err) {
    char *end;
    double share = read_real(a->value, &end) / 100;
    if (end == a->value || strcmp(end + strspn(end, BLANKS), "%") != 0) {
        if (!set_choice(a, err))
            return false;
        share = same_name(a->value, "auto") ? -1 : same_name(a->value, "stream");
    } else if (!(share >= 0 && share <= 1)) {
        return FAIL(err, "a share lies between 0%% and 100%%, not at %.100s", a->value);
    }
    return store(a, &share, sizeof share);
}
