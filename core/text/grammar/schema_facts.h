/* Reading a JSON schema: its references, and the types that it admits. */
#ifndef SLUICE_TEXT_GRAMMAR_SCHEMA_FACTS_H
#define SLUICE_TEXT_GRAMMAR_SCHEMA_FACTS_H

#include "text/json_input.h"

enum {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8,
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = 127
};

unsigned type_of_value(const json_t *value);
/* What the "type" keyword alone admits. */
unsigned schema_named_types(const json_t *schema);
/* What the whole schema admits, or more. */
unsigned schema_types(json_t *root, json_t *schema);
/* Where its "$ref" points; NULL if it has none, or that lies outside `root`. */
json_t *schema_target(json_t *root, const json_t *schema);
/* The "properties" of a schema, or of the one that it refers to; or NULL. *required gets its list. */
json_t *schema_properties(json_t *root, json_t **required);

#endif
