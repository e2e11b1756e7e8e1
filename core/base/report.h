/* Building the JSON of a report. Jansson's packers pass a NULL on, so only the end result needs a check. */
#ifndef SLUICE_BASE_REPORT_H
#define SLUICE_BASE_REPORT_H

#include "base/error.h"

#include <jansson.h>

/* For text that need not be UTF-8, such as a path: if it is not, each byte beyond ASCII becomes '?'. NULL
 * becomes null. */
json_t *report_string(const char *text);
/* Takes over `item`. On failure *array becomes NULL. */
void report_append(json_t **array, json_t *item);
/* Takes over `report`, which may be NULL, and returns its text for sluice_free. */
char *report_text(json_t *report, sluice_error *err);

#endif
