#include "text/grammar/schema_facts.h"

#include "text/grammar/scanner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KEY = 1024, MAX_VISITS = 256, READS_PER_VISIT = 16, MAX_TYPE_NAMES = 7 };

unsigned type_of_value(const json_t *value) {
    if (json_is_number(value))
        return json_number_value(value) == floor(json_number_value(value)) ? TYPE_INTEGER : TYPE_FRACTION;
    return json_is_object(value)    ? TYPE_OBJECT
           : json_is_array(value)   ? TYPE_ARRAY
           : json_is_string(value)  ? TYPE_STRING
           : json_is_boolean(value) ? TYPE_BOOLEAN
                                    : TYPE_NULL;
}

static unsigned type_named(const json_t *name) {
    static const struct {
        const char *name;
        unsigned types;
    } known[] = {{"null", TYPE_NULL},     {"boolean", TYPE_BOOLEAN}, {"integer", TYPE_INTEGER},
                 {"number", TYPE_NUMBER}, {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
                 {"object", TYPE_OBJECT}};
    for (size_t i = 0; json_is_string(name) && i < COUNT_OF(known); i++)
        if (!strcasecmp(json_string_value(name), known[i].name))
            return known[i].types;
    return TYPE_ANY;
}

unsigned schema_named_types(const json_t *schema) {
    const json_t *names = json_object_get(schema, "type");
    if (json_array_size(names) > MAX_TYPE_NAMES)
        return TYPE_ANY;
    unsigned types = json_array_size(names) ? 0 : type_named(names);
    for (size_t i = 0; i < json_array_size(names); i++)
        types |= type_named(json_array_get(names, i));
    return json_is_false(schema) ? 0 : types;
}

/* One step of a JSON pointer that is the fragment of a URI. */
static json_t *follow_step(json_t *from, scanner *s) {
    char key[MAX_KEY + 1];
    size_t length = 0;
    for (; s->at < s->end && *s->at != '/' && length < MAX_KEY; length++) {
        uint32_t byte = (uint8_t)*s->at++;
        if (byte == '~')
            byte = scan_text(s, "1") ? '/' : scan_text(s, "0") ? '~' : byte;
        else if (byte == '%' && !scan_hexadecimal(s, 2, &byte))
            return NULL;
        key[length] = (char)byte;
    }
    key[length] = '\0';
    return json_is_array(from) ? json_array_get(from, strtoul(key, NULL, 10)) : json_object_get(from, key);
}

json_t *schema_target(json_t *root, const json_t *schema) {
    const json_t *reference = json_object_get(schema, "$ref");
    if (!json_is_string(reference))
        return NULL;
    scanner s = {json_string_value(reference), json_string_value(reference) + json_string_length(reference)};
    json_t *found = scan_text(&s, "#") ? root : NULL;
    while (found && scan_text(&s, "/"))
        found = follow_step(found, &s);
    return s.at == s.end ? found : NULL;
}

static unsigned visit(json_t *root, json_t *schema, size_t *visits) {
    *visits += 1 + (json_string_length(json_object_get(schema, "$ref")) +
                    json_array_size(json_object_get(schema, "enum"))) /
                       READS_PER_VISIT;
    if (!schema || *visits > MAX_VISITS)
        return schema_named_types(schema);
    unsigned types = schema_named_types(schema) & visit(root, schema_target(root, schema), visits);
    if (json_object_get(schema, "const"))
        types &= type_of_value(json_object_get(schema, "const"));
    static const char *const lists[] = {"enum", "anyOf", "oneOf", "allOf"};
    for (size_t n = 0; n < COUNT_OF(lists); n++) {
        json_t *list = json_object_get(schema, lists[n]);
        unsigned some = 0, all = TYPE_ANY;
        size_t i = 0;
        for (; i < json_array_size(list) && *visits <= MAX_VISITS; i++) {
            json_t *member = json_array_get(list, i);
            unsigned found = n ? visit(root, member, visits) : type_of_value(member);
            some |= found;
            all &= found;
        }
        if (i && i == json_array_size(list))
            types &= n + 1 < COUNT_OF(lists) ? some : all;
    }
    return types;
}

unsigned schema_types(json_t *root, json_t *schema) {
    size_t visits = 0;
    return visit(root, schema, &visits);
}

json_t *schema_properties(json_t *root, json_t **required) {
    json_t *schema = root;
    for (int i = 0; i < MAX_VISITS && schema && !json_object_get(schema, "properties"); i++)
        schema = schema_target(root, schema);
    *required = json_object_get(schema, "required");
    return json_object_get(schema, "properties");
}
