/* Building the JSON reports on devices. json_pack and json_array_append_new pass on a NULL, so
 * running out of memory anywhere shows at the end. */
#ifndef SLUICE_DEVICE_FINDINGS_H
#define SLUICE_DEVICE_FINDINGS_H

#include "base/error.h"

#include <jansson.h>

/* A string, with '?' for each byte beyond ASCII if it is not UTF-8; null for NULL. */
json_t *findings_text(const char *text);
/* Takes `item`. */
bool findings_append(json_t *array, json_t *item, sluice_error *err);
/* Takes `report`, and returns its text for sluice_free. */
char *findings_finish(json_t *report, sluice_error *err);

#endif
