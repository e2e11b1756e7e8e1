/* A configuration as INI text: the settings that were given, then the placement rules in their order. */
#include "base/buffer.h"
#include "config/ini_lines.h"
#include "config/options.h"
#include "config/words.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const sluice_config *config;
    buffer text;
    buffer header;  /* of the section that the next pair belongs in */
    buffer written; /* the last header in `text` */
    sluice_error *err;
} writing;

static bool set_header(writing *w, const char *kind, const char *rest) {
    w->header.size = 0;
    return buffer_printf(&w->header, w->err, "%s%s", kind, rest);
}

static bool write_pair(writing *w, const char *key, const char *value) {
    if (!w->written.size || strcmp(w->written.data, w->header.data) != 0) {
        w->written.size = 0;
        if (!buffer_append(&w->written, w->header.data, w->header.size, w->err) ||
            !buffer_printf(&w->text, w->err, "%s[%s]\n", w->text.size ? "\n" : "", w->header.data))
            return false;
    }
    size_t length = strlen(value);
    bool is_plain = ini_uncommented_length(value) == length && !strchr(BLANKS "\"'", value[0]) &&
                    !strchr(BLANKS, value[length - 1]) && !strstr(value, NO_BREAK_SPACE);
    const char *quote = is_plain ? "" : strchr(value, '"') ? "'" : "\"";
    if (strpbrk(value, "\r\n") || (*quote && strchr(value, *quote)))
        return FAIL(w->err, "an INI file cannot hold the value of %s, with its line break or mixed quotes",
                    key);
    size_t start = w->text.size;
    if (!buffer_printf(&w->text, w->err, "%s = %s%s%s\n", key, quote, value, quote))
        return false;
    /* Our names have hyphens, as flags do; in a file underscores read better. A device's name stays. */
    for (char *c = w->text.data + start; setting_named(key) && *c != '='; c++)
        if (*c == '-')
            *c = '_';
    return true;
}

/* The file may be saved in any folder, so its paths are absolute. */
static bool write_path(writing *w, const char *key, const char *path) {
    if (path[0] == '/' || !strncmp(path, "hf:", 3))
        return write_pair(w, key, path);
    char *folder = getcwd(NULL, 0);
    if (!folder)
        return FAIL_ERRNO(w->err, "cannot name the working directory");
    buffer whole = {0};
    bool ok = buffer_printf(&whole, w->err, "%s/%s", folder, path) && write_pair(w, key, whole.data);
    buffer_free(&whole);
    free(folder);
    return ok;
}

static bool write_setting(writing *w, const setting *s, const char *device) {
    if (s->set == set_plugin) {
        for (size_t i = 0; i < w->config->plugin_count; i++)
            if (!write_path(w, s->option.name, w->config->plugins[i]))
                return false;
        return true;
    }
    bool is_secret = s == setting_named("api-key"); /* such files are pasted into reports and repositories */
    const char *value = s->makes_rules || is_secret ? NULL : config_given(w->config, s, device);
    return !value || (s->set == set_path ? write_path : write_pair)(w, s->option.name, value);
}

static bool write_section(writing *w, const char *section, const char *device) {
    bool ok = device ? set_header(w, "device ", device) : set_header(w, section, "");
    for (size_t i = 0; ok && setting_at(i); i++)
        if (setting_at(i)->option.section && !strcmp(setting_at(i)->option.section, section))
            ok = write_setting(w, setting_at(i), device);
    return ok;
}

static bool is_first_of_section(size_t index) {
    const char *section = setting_at(index)->option.section;
    for (size_t i = 0; section && i < index; i++)
        if (setting_at(i)->option.section && !strcmp(setting_at(i)->option.section, section))
            return false;
    return section;
}

static bool write_settings(writing *w) {
    bool ok = true;
    for (size_t i = 0; ok && setting_at(i); i++) {
        const char *section = setting_at(i)->option.section;
        if (!is_first_of_section(i))
            continue;
        if (strcmp(section, DEVICE_SECTION) != 0)
            ok = write_section(w, section, NULL);
        else
            for (size_t d = 0; ok && d < w->config->device_settings_count; d++)
                ok = write_section(w, section, w->config->device_settings[d].name);
    }
    return ok;
}

static bool print_indexes(buffer *out, index_set set, sluice_error *err) {
    bool ok = true;
    for (size_t i = 0; ok && i < set.count; i++) {
        index_range range = set.ranges[i];
        ok = buffer_printf(out, err, "%s %d%s", i ? "," : "", range.first,
                           range.last > range.first ? "-" : "");
        if (ok && range.last > range.first && range.last < INT32_MAX)
            ok = buffer_printf(out, err, "%d", range.last);
    }
    return ok;
}

/* With a decimal point, whatever the locale. */
static bool print_percentages(buffer *out, double begin, double end, sluice_error *err) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return FAIL_MEMORY(err);
    locale_t previous = uselocale(plain);
    bool ok = buffer_printf(out, err, ", %.17g%%-%.17g%%", begin, end);
    uselocale(previous);
    freelocale(plain);
    return ok;
}

static bool set_layers_header(writing *w, const layer_choice *layers) {
    bool is_all = !layers->last && !layers->listed.count;
    return set_header(w, "layers", is_all ? " all" : "") &&
           print_indexes(&w->header, layers->listed, w->err) &&
           (!layers->last || buffer_printf(&w->header, w->err, " last %d", layers->last)) &&
           (layers->part_end == 0 ||
            print_percentages(&w->header, layers->part_begin, layers->part_end, w->err));
}

static bool write_rule(writing *w, const placement_rule *rule) {
    if (rule->role == ROLE_PATTERN)
        return set_header(w, "tensors", "") && write_pair(w, rule->device, rule->pattern);
    bool is_global = rule->role == ROLE_EMBEDDING || rule->role == ROLE_OUTPUT;
    buffer key = {0};
    bool ok = (is_global ? set_header(w, "model", "") : set_layers_header(w, &rule->layers)) &&
              buffer_printf(&key, w->err, "%s", role_name(rule->role)) &&
              print_indexes(&key, rule->experts, w->err) && write_pair(w, key.data, rule->device);
    buffer_free(&key);
    return ok;
}

char *sluice_config_ini(const sluice_config *config, sluice_error *err) {
    writing w = {.config = config, .err = err};
    bool ok = buffer_append(&w.text, "", 0, err) && write_settings(&w);
    for (size_t i = 0; ok && i < config->rule_count; i++)
        ok = write_rule(&w, &config->rules[i]);
    buffer_free(&w.header);
    buffer_free(&w.written);
    if (!ok)
        buffer_free(&w.text);
    return w.text.data;
}
