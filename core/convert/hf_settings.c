/* Checked values from a config.json, as Python would read them. */
#include "convert/hf_settings.h"

#include <math.h>
#include <stdlib.h>

json_t *setting(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *setting_spelling(const json_t *object, const char *key, const char *other) {
    return setting(object, key) ? key : other;
}

const char *setting_text(const json_t *value, const char *absent) {
    return !value ? absent : json_is_string(value) ? json_string_value(value) : "?";
}

double setting_real(hf_settings *s, const json_t *object, const char *key, double least, double most,
                    double absent) {
    const json_t *value = setting(object, key);
    double number = !value ? absent : json_is_number(value) ? json_number_value(value) : NAN;
    if (number >= least && number <= most)
        return number;
    REFUSE(s, "%s %s be a number from %.10g to %.10g", key, value ? "must" : "is missing; it must", least,
           most);
    return least;
}

static uint32_t whole(hf_settings *s, const char *key, double number) {
    if (number != floor(number))
        REFUSE(s, "%s must be a whole number", key);
    return (uint32_t)number;
}

uint32_t setting_count(hf_settings *s, const json_t *object, const char *key, uint32_t most,
                       uint32_t absent) {
    return whole(s, key, setting_real(s, object, key, 1, most, absent));
}

uint32_t setting_whole(hf_settings *s, const char *key, uint32_t most) {
    return whole(s, key, setting_real(s, s->root, key, 0, most, 0));
}

bool setting_is_on(hf_settings *s, const char *key) {
    const json_t *value = setting(s->root, key);
    if (value && !json_is_boolean(value))
        REFUSE(s, "%s must be true or false", key);
    return json_is_true(value);
}

static json_t *parse_constant(hf_settings *s, const char *text) {
    json_t *value = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
    if (!value)
        REFUSE(s, "out of memory");
    return value;
}

void settings_default(hf_settings *s, const char *defaults) {
    json_t *values = parse_constant(s, defaults);
    if (json_object_update_missing(s->root, values))
        REFUSE(s, "out of memory");
    json_decref(values);
}

void settings_require(hf_settings *s, const json_t *object, const char *only) {
    json_t *wanted = parse_constant(s, only), *value;
    const char *key;
    json_object_foreach(wanted, key, value) {
        /* Python reads null as false. */
        const json_t *given = json_is_true(value) ? json_object_get(object, key) : setting(object, key);
        if (!given || json_equal(given, value))
            continue;
        char *shown = json_dumps(given, JSON_ENCODE_ANY | JSON_REAL_PRECISION(8));
        REFUSE(s, "%s = %.100s is not supported: the converted model would give other results", key,
               shown ? shown : "this value");
        free(shown);
    }
    json_decref(wanted);
}
