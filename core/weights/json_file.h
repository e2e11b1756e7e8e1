/* The JSON files of a Hugging Face folder. */
#ifndef SLUICE_WEIGHTS_JSON_FILE_H
#define SLUICE_WEIGHTS_JSON_FILE_H

#include "base/error.h"

#include <jansson.h>

/* Every number is read as a real. Errors name the file. The caller releases the value. */
json_t *json_file_read(const char *path, sluice_error *err);

#endif
