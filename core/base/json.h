/* Reading and writing JSON, with every lack of memory reported. */
#ifndef SLUICE_BASE_JSON_H
#define SLUICE_BASE_JSON_H

#include "base/buffer.h"
#include "sluice_json.h"

/* `flags` are json_dumps's. */
bool json_append(buffer *text, const json_t *value, size_t flags, sluice_error *err);

#endif
