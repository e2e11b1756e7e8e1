/* A configuration's life: defaults, values set by name, and the record of what was set. */
#include "config/rule_list.h"
#include "config/words.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 64 };

sluice_config *sluice_config_new(sluice_error *err) {
    sluice_config *config = allocate(1, sizeof *config, err);
    for (size_t i = 0; config && setting_at(i); i++) {
        assignment a = {.config = config, .setting = setting_at(i), .value = setting_at(i)->option.initial};
        if (a.value && a.setting->field && !a.setting->set(&a, err)) {
            sluice_config_free(config);
            return NULL;
        }
    }
    return config;
}

void sluice_config_free(sluice_config *config) {
    if (!config)
        return;
    rules_remove(config, RULE_FROM_FILE);
    rules_remove(config, RULE_FROM_TENSOR_FLAGS);
    arena_free(&config->memory);
    free(config);
}

device_settings *config_device(sluice_config *config, const char *name, const char *origin,
                               sluice_error *err) {
    size_t count = config->device_settings_count;
    name = device_name(&config->memory, name, err);
    if (!name)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(config->device_settings[i].name, name))
            return &config->device_settings[i];
    if (count == MAX_DEVICES) {
        FAIL(err, "more than %d devices have settings", MAX_DEVICES);
        return NULL;
    }
    device_settings *all = array_with_room(&config->memory, config->device_settings, count, sizeof *all, err);
    if (!all)
        return NULL;
    all[count] = (device_settings){.name = name, .origin = origin};
    config->device_settings = all;
    return &all[config->device_settings_count++];
}

/* A flag names its device in the value, as in --memory cuda0=22GiB. Without one it means the CPU. */
static bool choose_device(assignment *a, char *value, sluice_error *err) {
    char *equals = a->device ? NULL : strchr(value, '=');
    if (equals) {
        *equals = '\0';
        a->device = value;
        a->value = equals + 1;
    }
    const device_settings *settings = config_device(a->config, a->device ? a->device : "cpu", a->origin, err);
    if (settings)
        a->device = settings->name;
    return settings;
}

bool config_assign(assignment a, sluice_error *err) {
    const char *section = a.setting->option.section;
    given_value *given = arena_alloc(&a.config->memory, 1, sizeof *given, err);
    char *value = given ? arena_text(&a.config->memory, a.value, strlen(a.value), err) : NULL;
    if (!value)
        return false;
    a.value = value;
    if (!section || strcmp(section, DEVICE_SECTION) != 0)
        a.device = NULL;
    else if (!choose_device(&a, value, err))
        return false;
    if (!*a.value)
        return FAIL(err, "the value is empty; give one, or leave the setting out");
    if (!a.setting->set(&a, err))
        return false;
    *given = (given_value){a.config->given, a.setting, a.device, a.value};
    a.config->given = given;
    return true;
}

const char *config_given(const sluice_config *config, const setting *s, const char *device) {
    for (const given_value *given = config->given; given; given = given->older)
        if (given->setting == s && (!device || !strcmp(given->device, device)))
            return given->text;
    return NULL;
}

bool sluice_config_set(sluice_config *config, const char *name, const char *value, sluice_error *err) {
    const setting *s = setting_named(name);
    if (!s)
        return FAIL(err, "there is no setting '%.100s'; the nearest is '%s'", name,
                    setting_nearest(name, NULL));
    const char *flag = s->option.aliases[0];
    if (!flag)
        flag = arena_printf(&config->memory, err, "--%s", s->option.name);
    return flag &&
           config_assign((assignment){.config = config, .setting = s, .value = value, .origin = flag}, err);
}

const char *sluice_config_get(const sluice_config *config, const char *name) {
    const setting *s = setting_named(name);
    const char *given = s ? config_given(config, s, NULL) : NULL;
    return given || !s ? given : s->option.initial;
}
