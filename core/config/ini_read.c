/* What the sections and keys of an INI file mean. */
#include "config/ini_lines.h"
#include "config/rule_list.h"
#include "config/words.h"

#include <string.h>

#define CPU_SECTION "device cpu"

typedef struct reading reading;

struct reading {
    sluice_config *config;
    const char *path;
    const char *origin; /* of the present line */
    /* The present section. */
    bool (*read_pair)(reading *r, char *key, char *value, sluice_error *err);
    const char *section; /* as the option table names it */
    const char *device;
    layer_choice layers;
};

static bool refuse_key(const reading *r, const char *key, const setting *s, sluice_error *err) {
    if (s && !s->option.section)
        return FAIL(err, "'%s' is only a flag; `sluice plan --%s ... -o ini` shows what to write here", key,
                    s->option.name);
    if (s)
        return FAIL(err, "'%s' belongs in [%s]", key, s->option.section);
    if (!r->section)
        return FAIL(err, "there is no key '%.100s'; the nearest is '%s'", key, setting_nearest(key, NULL));
    const char *nearest = setting_nearest(key, r->section);
    if (r->device)
        nearest = sluice_nearer_name(key, nearest, setting_nearest(key, DEVICE_SECTION));
    return FAIL(err, "this section has no key '%.100s'; the nearest is '%s'", key, nearest);
}

static bool read_setting(reading *r, char *key, char *value, sluice_error *err) {
    const setting *s = setting_named(key);
    const char *home = s ? s->option.section : NULL;
    if (!home || !r->section ||
        !(same_name(home, r->section) || (r->device && same_name(home, DEVICE_SECTION))))
        return refuse_key(r, key, s, err);
    assignment a = {r->config, s, value, r->device, r->origin, r->path};
    return config_assign(a, err) || FAIL_WITHIN(err, "%s", key);
}

static bool read_layer_rule(reading *r, char *key, char *value, sluice_error *err) {
    static const tensor_role roles[] = {ROLE_LAYER, ROLE_ATTENTION, ROLE_FFN, ROLE_EXPERTS,
                                        ROLE_SHARED_EXPERTS};
    placement_rule rule = {.role = ROLE_EXPERTS, .layers = r->layers, .device = value, .origin = r->origin};
    const char *experts = after_word(key, role_name(ROLE_EXPERTS));
    if (experts && *experts)
        return index_set_parse(&r->config->memory, experts, &rule.experts, err) &&
               rules_add(r->config, rule, err);
    const char *nearest = NULL;
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        rule.role = roles[i];
        if (same_name(key, role_name(rule.role)))
            return rules_add(r->config, rule, err);
        nearest = sluice_nearer_name(key, nearest, role_name(rule.role));
    }
    if (setting_named(key))
        return refuse_key(r, key, setting_named(key), err);
    return FAIL(err, "this section has no key '%.100s'; the nearest is '%s'", key, nearest);
}

static bool read_tensor_rule(reading *r, char *key, char *value, sluice_error *err) {
    placement_rule rule = {.role = ROLE_PATTERN, .device = key, .origin = r->origin};
    const char *separators = value[0] == '/' ? "" : "," BLANKS;
    size_t count = r->config->rule_count;
    while ((rule.pattern = strsep(&value, separators)))
        if (*rule.pattern && !rules_add(r->config, rule, err))
            return false;
    return r->config->rule_count > count ||
           FAIL(err, "expected a glob after '=', such as blk.4?.ffn_down_exps.*");
}

static bool open_device(reading *r, const char *name, sluice_error *err) {
    if (!*name)
        return FAIL(err, "[device] needs a name, as in [device cpu]");
    const device_settings *settings = config_device(r->config, name, r->origin, err);
    if (!settings)
        return false;
    r->device = settings->name;
    r->section = strcmp(r->device, "cpu") != 0 ? DEVICE_SECTION : CPU_SECTION;
    return true;
}

static bool open_section(reading *r, const char *header, sluice_error *err) {
    *r = (reading){.config = r->config, .path = r->path, .origin = r->origin, .read_pair = read_setting};
    const char *device = after_word(header, "device"), *layers = after_word(header, "layers");
    if (device)
        return open_device(r, device, err);
    if (layers) {
        r->read_pair = read_layer_rule;
        return layer_choice_parse(&r->config->memory, layers, &r->layers, err);
    }
    if (same_name(header, "tensors")) {
        r->read_pair = read_tensor_rule;
        return true;
    }
    const char *nearest = sluice_nearer_name(header, "tensors", "layers N-M");
    for (size_t i = 0; setting_at(i); i++) {
        r->section = setting_at(i)->option.section;
        if (r->section && same_name(header, r->section))
            return true;
        if (r->section)
            nearest = sluice_nearer_name(header, nearest, r->section);
    }
    return FAIL(err, "there is no section [%.100s]; the nearest is [%s]", header, nearest);
}

static bool read_line(void *user, int line, char *name, char *value, sluice_error *err) {
    reading *r = user;
    r->origin = arena_printf(&r->config->memory, err, "%s:%d", r->path, line);
    return r->origin && (value ? r->read_pair(r, name, value, err) : open_section(r, name, err));
}

bool sluice_config_read(sluice_config *config, const char *ini_path, sluice_error *err) {
    reading r = {.config = config, .path = ini_path, .read_pair = read_setting};
    return ini_visit(ini_path, read_line, &r, err);
}
