#include "text/json_input.h"

#include <stdio.h>
#include <string.h>

json_t *json_from_text(const char *text, size_t length, json_error_t *problem) {
    size_t flags = JSON_ALLOW_NUL | JSON_DECODE_ANY;
    json_t *json = sluice_json_load(text, length, flags, problem);
    if (json || json_error_code(problem) != json_error_numeric_overflow)
        return json;
    return sluice_json_load(text, length, flags | JSON_DECODE_INT_AS_REAL, problem);
}

static json_t *parse_expected(const char *text, size_t length, const char *what, bool takes_boolean,
                              sluice_error *err) {
    json_error_t problem;
    json_t *json = json_from_text(text, length, &problem);
    if (json_lacked_memory(json, &problem)) {
        FAIL_MEMORY(err);
    } else if (!json) {
        error_set(err, "%s is not valid JSON: %s, at byte %d", what, problem.text, problem.position);
    } else if (!json_is_object(json) && !(takes_boolean && json_is_boolean(json))) {
        error_set(err, "%s must be a JSON object", what);
        json_decref(json);
        json = NULL;
    }
    return json;
}

json_t *parse_object(const char *text, size_t length, const char *what, sluice_error *err) {
    return parse_expected(text, length, what, false, err);
}

json_t *schema_parse(const char *text, size_t length, sluice_error *err) {
    return parse_expected(text, length, "the schema", true, err);
}

size_t json_escape_byte(uint8_t byte, char out[JSON_ESCAPE_SIZE]) {
    static const char plain[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *found = byte ? strchr(plain, byte) : NULL;
    if (found)
        return (size_t)snprintf(out, JSON_ESCAPE_SIZE, "\\%c", letters[found - plain]);
    return byte < ' ' ? (size_t)snprintf(out, JSON_ESCAPE_SIZE, "\\u%04x", byte) : 0;
}
