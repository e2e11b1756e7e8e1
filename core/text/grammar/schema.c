/* From a JSON schema to a grammar. Each set of schemas that apply to one value gets one rule, which is filled
 * in later from a queue. So recursive schemas come to an end, and deep ones need no deep stack. */
#include "text/grammar/json_rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In the queue, this follows the members of its conjunction. */
typedef struct {
    element rule;
    unsigned types;
    size_t count;
} queued;

static bool add_member(conjunction *c, json_t *member) {
    for (size_t i = 0; i < c->count; i++)
        if (c->members[i] == member)
            return false;
    if (c->count == MAX_CONJUNCTS)
        return false;
    c->members[c->count++] = member;
    return true;
}

void conjoin(json_rules *j, conjunction *c, json_t *schema) {
    c->types &= schema_named_types(schema);
    size_t steps = 1 + (c->count + json_string_length(json_object_get(schema, "$ref"))) / 8;
    if (!json_object_size(schema) || json_rules_spend(j, steps) || !add_member(c, schema))
        return;
    conjoin(j, c, schema_target(j->root, schema));
    json_t *all = json_object_get(schema, "allOf");
    for (size_t i = 0; i < json_array_size(all) && !json_rules_spend(j, 1); i++)
        conjoin(j, c, json_array_get(all, i));
    static const char *const choices[] = {"anyOf", "oneOf"};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (json_array_size(json_object_get(schema, choices[i])))
            add_member(c, json_object_get(schema, choices[i]));
}

element conjunction_rule(json_rules *j, const conjunction *c) {
    builder *b = j->b;
    if (!c->types)
        return NOTHING;
    if (!c->count && c->types == TYPE_ANY)
        return j->any;
    char key[20 * (MAX_CONJUNCTS + 1)], *end = key + sprintf(key, "%x", c->types);
    for (size_t i = 0; i < c->count; i++)
        end += sprintf(end, "%p", (void *)c->members[i]);
    element rule = NOTHING;
    rule.value = (uint32_t)json_integer_value(json_object_get(j->rules, key));
    if (rule.value || b->failed)
        return rule;
    rule = new_rule(b);
    json_rules_spend(j, 4 * c->count);
    builder_check(
        b, (!json_object_set_new_nocheck(j->rules, key, json_integer(rule.value)) || FAIL_MEMORY(b->err)) &&
               buffer_append(&j->queue, c->members, c->count * sizeof(json_t *), b->err) &&
               buffer_append(&j->queue, &(queued){rule, c->types, c->count}, sizeof(queued), b->err));
    return rule;
}

static json_t *keyword(const conjunction *c, const char *name) {
    json_t *found = NULL;
    for (size_t n = 0; !found && n < c->count; n++)
        found = json_object_get(c->members[n], name);
    return found;
}

static uint32_t count_bound(const conjunction *c, const char *name, bool is_upper) {
    double bound = is_upper ? UNBOUNDED : 0;
    for (size_t n = 0; n < c->count; n++) {
        const json_t *value = json_object_get(c->members[n], name);
        if (json_is_number(value) && (json_number_value(value) < bound) == is_upper)
            bound = json_number_value(value);
    }
    return (uint32_t)MAX(0, MIN(bound, is_upper ? UNBOUNDED : INT32_MAX));
}

static void tighten(number_bound *bound, const json_t *value, bool exclusive, double direction) {
    double excess = direction * (json_number_value(bound->value) - json_number_value(value));
    if (json_is_number(value) && (!bound->value || excess > 0 || (excess == 0 && exclusive)))
        *bound = (number_bound){value, exclusive};
}

/* In draft 4, the exclusive keywords are flags on the others. */
static number_bound value_bound(const conjunction *c, const char *name, const char *exclusive,
                                double direction) {
    number_bound bound = {0};
    for (size_t n = 0; n < c->count; n++) {
        const json_t *strict = json_object_get(c->members[n], exclusive);
        tighten(&bound, json_object_get(c->members[n], name), json_is_true(strict), direction);
        tighten(&bound, strict, true, direction);
    }
    return bound;
}

static json_t *leading_items(const json_t *schema) {
    json_t *items = json_object_get(schema, "items");
    return json_is_array(items) ? items : json_object_get(schema, "prefixItems");
}

static element item_at(json_rules *j, const conjunction *c, size_t index) {
    conjunction item = {.types = TYPE_ANY};
    for (size_t n = 0; n < c->count; n++) {
        json_t *leading = json_array_get(leading_items(c->members[n]), index);
        json_t *items = json_object_get(c->members[n], "items");
        conjoin(j, &item,
                leading                ? leading
                : json_is_array(items) ? json_object_get(c->members[n], "additionalItems")
                                       : items);
    }
    return conjunction_rule(j, &item);
}

static element array_of(json_rules *j, const conjunction *c) {
    builder *b = j->b;
    uint32_t min = count_bound(c, "minItems", false), max = count_bound(c, "maxItems", true), leading = 0;
    for (size_t n = 0; n < c->count; n++)
        leading = MAX(leading, MIN(json_array_size(leading_items(c->members[n])), max));
    if (min > max)
        return NOTHING;
    json_rules_spend(j, leading * c->count);
    element items =
        json_list(j, item_at(j, c, leading), min - MIN(min, leading), max == UNBOUNDED ? max : max - leading);
    for (uint32_t i = leading; i--;) {
        element more = SEQUENCE(b, j->comma, items);
        items = SEQUENCE(b, item_at(j, c, i), i + 1 < min ? more : optional(b, more));
    }
    return json_enclosed(j, "[]", items, !min);
}

static element string_of(json_rules *j, const conjunction *c) {
    const char *pattern = json_string_value(keyword(c, "pattern"));
    return json_pattern(j, pattern ? pattern : format_pattern(json_string_value(keyword(c, "format"))),
                        count_bound(c, "minLength", false), count_bound(c, "maxLength", true));
}

static bool same_value(const json_t *a, const json_t *b) {
    return json_equal(a, b) || (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b) &&
                                json_number_value(a) == json_number_value(b));
}

static bool all_allow(json_rules *j, const conjunction *c, const json_t *value, const json_t *own_list) {
    for (size_t n = 0; n < c->count; n++) {
        const json_t *constant = json_object_get(c->members[n], "const"),
                     *list = json_object_get(c->members[n], "enum");
        bool listed =
            !json_is_array(list) || list == own_list || json_rules_spend(j, json_array_size(list) / 4);
        for (size_t i = 0; !listed && i < json_array_size(list); i++)
            listed = same_value(value, json_array_get(list, i));
        if (!listed || (constant && !same_value(value, constant)))
            return false;
    }
    return c->types & type_of_value(value);
}

static bool fill_constants(json_rules *j, const conjunction *c, element rule) {
    json_t *constant = keyword(c, "const"), *list = constant ? NULL : keyword(c, "enum");
    size_t count = constant ? 1 : json_array_size(list);
    for (size_t i = 0; i < count; i++) {
        json_t *value = constant ? constant : json_array_get(list, i);
        if (json_rules_spend(j, c->count))
            return false;
        if (all_allow(j, c, value, list))
            ALTERNATIVE(j->b, rule, json_literal(j, value));
    }
    return count;
}

static bool fill_choice(json_rules *j, const conjunction *c, element rule) {
    size_t n = 0;
    while (n < c->count && !json_is_array(c->members[n]))
        n++;
    if (n == c->count)
        return false;
    for (size_t i = 0; i < json_array_size(c->members[n]); i++) {
        if (json_rules_spend(j, c->count))
            return false;
        conjunction branch = *c;
        branch.members[n] = json_null(); /* decided; it keeps its place, so that conjunctions only grow */
        conjoin(j, &branch, json_array_get(c->members[n], i));
        ALTERNATIVE(j->b, rule, conjunction_rule(j, &branch));
    }
    return true;
}

/* A schema that names no type, but has "properties", say, is meant for objects. */
static unsigned intended_types(const conjunction *c) {
    unsigned types = (keyword(c, "properties") || keyword(c, "required") ? TYPE_OBJECT : 0) |
                     (keyword(c, "items") || keyword(c, "prefixItems") ? TYPE_ARRAY : 0);
    return c->types == TYPE_ANY && types ? types : c->types;
}

static void fill_rule(json_rules *j, conjunction *c, element rule) {
    builder *b = j->b;
    if (!json_rules_spend(j, c->count) && (fill_choice(j, c, rule) || fill_constants(j, c, rule)))
        return;
    if (json_rules_spend(j, 0) && c->count) {
        c->count = 0;
        ALTERNATIVE(b, rule, conjunction_rule(j, c));
        return;
    }
    unsigned types = intended_types(c);
    if (types & TYPE_NULL)
        ALTERNATIVE(b, rule, literal(b, "null"));
    if (types & TYPE_BOOLEAN)
        ALTERNATIVE(b, rule, CHOICE(b, literal(b, "true"), literal(b, "false")));
    if (types & TYPE_NUMBER)
        ALTERNATIVE(b, rule,
                    json_number(j, types & TYPE_FRACTION, value_bound(c, "minimum", "exclusiveMinimum", -1),
                                value_bound(c, "maximum", "exclusiveMaximum", 1)));
    if (types & TYPE_STRING)
        ALTERNATIVE(b, rule, string_of(j, c));
    if (types & TYPE_ARRAY)
        ALTERNATIVE(b, rule, array_of(j, c));
    if (types & TYPE_OBJECT)
        ALTERNATIVE(b, rule, json_object_of(j, c));
}

static void take_from_queue(json_rules *j, void *to, size_t size) {
    j->queue.size -= size;
    memcpy(to, j->queue.data + j->queue.size, size);
}

element schema_element(json_rules *j, json_t *root, json_t *schema, unsigned types) {
    j->root = root;
    conjunction c = {.types = types};
    conjoin(j, &c, schema);
    element whole = conjunction_rule(j, &c);
    while (j->queue.size && !j->b->failed) {
        queued next;
        take_from_queue(j, &next, sizeof next);
        take_from_queue(j, c.members, next.count * sizeof(json_t *));
        c.types = next.types;
        c.count = next.count;
        fill_rule(j, &c, next.rule);
    }
    return whole;
}

sluice_grammar *sluice_grammar_from_schema(const char *json, size_t length, sluice_error *err) {
    json_t *schema = schema_parse(json, length, err);
    if (!schema)
        return NULL;
    builder b;
    json_rules j;
    builder_open(&b, err);
    json_rules_open(&j, &b);
    element root = schema_element(&j, schema, schema, TYPE_ANY);
    json_rules_close(&j);
    json_decref(schema);
    return builder_finish_pruned(&b, root);
}
