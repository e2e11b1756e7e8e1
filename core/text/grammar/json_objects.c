/* Objects by schema. Properties come in the order declared, and others only where the schema asks for them.
 */
#include "text/grammar/json_rules.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* Another key must differ from the declared ones within so many bytes. */
enum { MAX_SHARED_PREFIX = 100 };

/* Maps each name to whether it is required. */
static bool collect_names(json_rules *j, const conjunction *c, json_t *names) {
    bool ok = true;
    for (size_t n = 0; n < c->count; n++) {
        const char *name;
        json_t *value, *properties = json_object_get(c->members[n], "properties");
        json_object_foreach(properties, name, value) {
            ok = ok && !json_object_set_new_nocheck(names, name, json_false());
        }
        json_rules_spend(j, json_object_size(properties) * c->count);
    }
    for (size_t n = 0; n < c->count; n++) {
        size_t i;
        json_t *name, *required = json_object_get(c->members[n], "required");
        json_array_foreach(required, i, name) {
            if (json_is_string(name))
                ok = ok && !json_object_set_new_nocheck(names, json_string_value(name), json_true());
        }
        json_rules_spend(j, json_array_size(required) * c->count);
    }
    return ok;
}

/* For a property or, without a name, for any that is not declared. */
static element value_of(json_rules *j, const conjunction *c, const char *name) {
    conjunction value = {.types = TYPE_ANY};
    for (size_t n = 0; n < c->count; n++) {
        json_t *schema = name ? json_object_get(json_object_get(c->members[n], "properties"), name) : NULL;
        if (!schema && !(name && json_object_get(c->members[n], "patternProperties")))
            schema = json_object_get(c->members[n], "additionalProperties");
        conjoin(j, &value, schema);
    }
    return conjunction_rule(j, &value);
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The rest of a key that is none of these sorted names, which share the `at` bytes before. It leaves them
 * with a character that needs no escape, since an escape could spell one of theirs. */
static element key_apart_from(json_rules *j, const char **names, size_t count, size_t at) {
    builder *b = j->b;
    element rule = new_rule(b);
    bool is_name = !names[0][at];
    if (!is_name)
        ALTERNATIVE(b, rule, j->quote);
    buffer taken = {0};
    add_characters(b, &taken, 0, ' ' - 1);
    for (size_t first = is_name, next; first < count; first = next) {
        int32_t c;
        size_t length = (size_t)utf8proc_iterate((const uint8_t *)names[first] + at, -1, &c);
        for (next = first + 1; next < count && !strncmp(names[first] + at, names[next] + at, length);)
            next++;
        add_characters(b, &taken, c, c);
        if (c >= ' ' && c != '"' && c != '\\' && at < MAX_SHARED_PREFIX && !json_rules_spend(j, 1))
            ALTERNATIVE(b, rule, literal_bytes(b, names[first] + at, length),
                        key_apart_from(j, names + first, next - first, at + length));
    }
    invert_characters(b, &taken);
    ALTERNATIVE(b, rule, json_character(j, &taken), repeated(b, j->character, 0, UNBOUNDED), j->quote);
    return rule;
}

static element other_key(json_rules *j, const conjunction *c, json_t *names) {
    size_t count = 0;
    if (!json_object_size(names)) {
        conjunction key = {.types = TYPE_STRING};
        for (size_t n = 0; n < c->count; n++)
            conjoin(j, &key, json_object_get(c->members[n], "propertyNames"));
        return conjunction_rule(j, &key);
    }
    const char **sorted = allocate(json_object_size(names), sizeof *sorted, j->b->err);
    if (!builder_check(j->b, sorted))
        return NOTHING;
    for (void *name = json_object_iter(names); name; name = json_object_iter_next(names, name))
        sorted[count++] = json_object_iter_key(name);
    qsort(sorted, count, sizeof *sorted, by_text);
    element key = count ? SEQUENCE(j->b, j->quote, key_apart_from(j, sorted, count, 0)) : NOTHING;
    free(sorted);
    return key;
}

/* A member that is not declared. */
static element other_member(json_rules *j, const conjunction *c, json_t *names) {
    element rule = new_rule(j->b);
    bool is_described = false, is_invited = false;
    for (size_t n = 0; n < c->count; n++) {
        const char *pattern;
        json_t *schema, *patterns = json_object_get(c->members[n], "patternProperties");
        json_t *others = json_object_get(c->members[n], "additionalProperties");
        is_described |= patterns || json_object_get(c->members[n], "properties");
        is_invited |= others && !json_is_false(others);
        json_object_foreach(patterns, pattern, schema) {
            conjunction value = {.types = TYPE_ANY};
            conjoin(j, &value, schema);
            ALTERNATIVE(j->b, rule, json_pattern(j, pattern, 0, UNBOUNDED), j->colon,
                        conjunction_rule(j, &value));
        }
    }
    if (is_invited || !is_described)
        ALTERNATIVE(j->b, rule, other_key(j, c, names), j->colon, value_of(j, c, NULL));
    return rule;
}

element json_object_of(json_rules *j, const conjunction *c) {
    builder *b = j->b;
    json_t *names = json_object(), *required;
    builder_check(b, (names && collect_names(j, c, names)) || FAIL_MEMORY(b->err));
    /* Any member may be first, up to a required one. `rest` is what follows the members so far. */
    element first = new_rule(b), rest = new_rule(b);
    bool may_be_first = true;
    const char *name;
    json_object_foreach(names, name, required) {
        element member =
            SEQUENCE(b, json_string_literal(j, name, strlen(name)), j->colon, value_of(j, c, name));
        element later = SEQUENCE(b, j->comma, member), next = new_rule(b);
        if (may_be_first)
            ALTERNATIVE(b, first, member, next);
        ALTERNATIVE(b, rest, json_is_true(required) ? later : optional(b, later), next);
        rest = next;
        may_be_first &= !json_is_true(required);
    }
    element other = other_member(j, c, names);
    ALTERNATIVE(b, rest, repeated(b, SEQUENCE(b, j->comma, other), 0, UNBOUNDED));
    if (may_be_first)
        ALTERNATIVE(b, first, other, rest);
    json_decref(names);
    return json_enclosed(j, "{}", first, may_be_first);
}
