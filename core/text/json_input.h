/* JSON as requests and models write it. */
#ifndef SLUICE_TEXT_JSON_INPUT_H
#define SLUICE_TEXT_JSON_INPUT_H

#include "base/json.h"

enum { JSON_ESCAPE_SIZE = 7 };

/* Parses any JSON value. If an integer exceeds 64 bits, all numbers are read as reals. */
json_t *json_from_text(const char *text, size_t length, json_error_t *problem);
/* `what` names the text in errors. */
json_t *parse_object(const char *text, size_t length, const char *what, sluice_error *err);
/* An object, true or false. */
json_t *schema_parse(const char *text, size_t length, sluice_error *err);
/* Writes the usual escape of a byte that needs one in a string, and returns its length, or else 0. */
size_t json_escape_byte(uint8_t byte, char out[JSON_ESCAPE_SIZE]);

#endif
