/* Grammar elements for JSON: its values in general, and those that a schema describes. */
#ifndef SLUICE_TEXT_GRAMMAR_JSON_RULES_H
#define SLUICE_TEXT_GRAMMAR_JSON_RULES_H

#include "text/grammar/builder.h"
#include "text/grammar/schema_facts.h"

enum { MAX_CONJUNCTS = 128 };

/* Schemas that must all hold. An array among them is an "anyOf" or "oneOf" that is still to be decided. */
typedef struct {
    unsigned types;
    size_t count;
    json_t *members[MAX_CONJUNCTS];
} conjunction;

typedef struct {
    builder *b;
    element space, comma, colon, quote, character, string, any;
    json_t *root;  /* of the schema in hand */
    json_t *rules; /* for the conjunctions met so far */
    buffer queue;  /* those whose rules are still empty */
    size_t steps;
} json_rules;

/* json_text.c */
void json_rules_open(json_rules *j, builder *b);
void json_rules_close(json_rules *j);
/* Counts work, and says whether there has been so much that the rest of the schema should be ignored. */
bool json_rules_spend(json_rules *j, size_t steps);
/* One character of the set, as a string spells it. This empties the set. */
element json_character(json_rules *j, buffer *set);
element json_string_literal(json_rules *j, const char *text, size_t length);
element json_literal(json_rules *j, json_t *value);
/* From `min` to `max` of `member`, each after the first following a comma. */
element json_list(json_rules *j, element member, uint32_t min, uint32_t max);
/* Brackets or braces around members that may be absent. */
element json_enclosed(json_rules *j, const char brackets[2], element members, bool may_be_empty);

/* json_numbers.c */
typedef struct {
    const json_t *value; /* NULL for none */
    bool exclusive;
} number_bound;

element json_number(json_rules *j, bool fractions, number_bound low, number_bound high);

/* json_patterns.c. Strings that match a regular expression, or any strings if it is beyond us. */
element json_pattern(json_rules *j, const char *pattern, uint32_t min_length, uint32_t max_length);
/* The pattern for a "format", or NULL. */
const char *format_pattern(const char *format);

/* json_objects.c */
element json_object_of(json_rules *j, const conjunction *c);

/* schema.c. The values of these types that `schema`, a part of `root`, allows. */
element schema_element(json_rules *j, json_t *root, json_t *schema, unsigned types);
/* Adds a schema, and those that it refers to or includes. NULL adds nothing. */
void conjoin(json_rules *j, conjunction *c, json_t *schema);
element conjunction_rule(json_rules *j, const conjunction *c);

#endif
