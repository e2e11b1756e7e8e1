/* Reads the members of a request, with their types and ranges. */
#include "exchange.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *type_name(json_type type) {
    return type == JSON_OBJECT ? "an object" : type == JSON_ARRAY ? "an array" : "a string";
}

json_t *field(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool field_is(const json_t *object, const char *key, const char *text) {
    return !strcmp(cli_text(object, key), text);
}

json_t *field_of(exchange *x, const json_t *object, const char *key, json_type type) {
    json_t *value = field(object, key);
    if (!value || json_typeof(value) == type)
        return value;
    REFUSE(x, "'%s' must be %s", key, type_name(type));
    return NULL;
}

json_t *field_needed(exchange *x, const json_t *object, const char *key, json_type type) {
    if (!field(object, key))
        REFUSE(x, "'%s' is missing; it must be %s", key, type_name(type));
    return field_of(x, object, key, type);
}

bool field_switch(exchange *x, const json_t *object, const char *key, bool fallback) {
    const json_t *value = field(object, key);
    if (value && !json_is_boolean(value))
        REFUSE(x, "'%s' must be true or false", key);
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

double field_number(exchange *x, const json_t *object, const char *key, double least, double most,
                    double fallback) {
    const json_t *value = field(object, key);
    double number = json_number_value(value);
    if (json_is_number(value) && number >= least && number <= most)
        return number;
    if (value)
        REFUSE(x, "'%s' must be a number from %g to %g", key, least, most);
    return fallback;
}

int64_t field_integer(exchange *x, const json_t *object, const char *key, int64_t least, int64_t most,
                      int64_t fallback) {
    const json_t *value = field(object, key);
    double real = json_real_value(value); /* some clients write 1024.0 */
    int64_t number = json_is_integer(value) ? json_integer_value(value)
                     : fabs(real) < 0x1p63  ? (int64_t)real
                     : real > 0             ? INT64_MAX
                                            : INT64_MIN;
    if (json_is_number(value) && real == floor(real) && number >= least && number <= most)
        return number;
    if (value && most == INT64_MAX)
        REFUSE(x, "'%s' must be a whole number, %" PRId64 " or more", key, least);
    else if (value)
        REFUSE(x, "'%s' must be a whole number from %" PRId64 " to %" PRId64, key, least, most);
    return fallback;
}
