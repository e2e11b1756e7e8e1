/* Parsing JSON, for the core and the server. Not installed. */
#ifndef SLUICE_JSON_H
#define SLUICE_JSON_H

#include "sluice.h"

#include <jansson.h>

/* Use it in place of json_loadb, which drops bytes of the text, or crashes, when an allocation fails. */
SLUICE_API json_t *sluice_json_load(const char *text, size_t length, size_t flags, json_error_t *problem);

static inline bool json_lacked_memory(const json_t *loaded, const json_error_t *problem) {
    return !loaded && json_error_code(problem) == json_error_out_of_memory;
}

#endif
