/* The tools of a request, as templates want them. */
#include "text/turn/turn.h"

#include "base/json.h"

#include <string.h>

bool append_json(buffer *text, const json_t *value, sluice_error *err) {
    return json_append(text, value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15), err);
}

/* Sets the field, unless it has a value of the same type. */
static bool supply(json_t *object, const char *field, json_t *fallback) {
    const json_t *present = json_object_get(object, field);
    if (!fallback || !present || json_typeof(present) != json_typeof(fallback))
        return !json_object_set_new(object, field, fallback);
    json_decref(fallback);
    return true;
}

bool tools_complete(json_t *tools, sluice_error *err) {
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i), *function = json_object_get(tool, "function");
        const json_t *name = json_object_get(function, "name");
        if (!json_string_length(name) || strlen(json_string_value(name)) < json_string_length(name))
            return FAIL(err, "tools[%zu] needs \"function\", an object with a \"name\"", i);
        if (!supply(tool, "type", json_string("function")) ||
            !supply(function, "description", json_string("")) ||
            !supply(function, "parameters", json_pack("{s:s, s:{}}", "type", "object", "properties")))
            return FAIL_MEMORY(err);
    }
    return true;
}

bool tools_simplify(json_t *tools, sluice_error *err) {
    buffer text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(tools); i++) {
        json_t *properties =
            json_object_get(function_field(json_array_get(tools, i), "parameters"), "properties");
        for (void *at = json_object_iter(properties); ok && at; at = json_object_iter_next(properties, at)) {
            text.size = 0;
            ok = append_json(&text, json_object_iter_value(at), err) &&
                 (!json_object_iter_set_new(properties, at, json_pack("{s:s}", "description", text.data)) ||
                  FAIL_MEMORY(err));
        }
    }
    buffer_free(&text);
    return ok;
}

bool tools_describe(json_t *tools, buffer *text, sluice_error *err) {
    bool ok = buffer_printf(text, err, "# Tools\n\nThese functions are at your disposal:\n<tools>\n");
    for (size_t i = 0; ok && i < json_array_size(tools); i++)
        ok = append_json(text, json_array_get(tools, i), err) && buffer_append(text, "\n", 1, err);
    return ok && buffer_printf(
                     text, err,
                     "</tools>\n\nTo call one, write its name and arguments as JSON, like this:\n"
                     "<tool_call>\n{\"name\": \"NAME\", \"arguments\": {\"KEY\": \"VALUE\"}}\n</tool_call>\n"
                     "Its result will come back within <tool_response></tool_response>.");
}
