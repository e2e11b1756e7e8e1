/* The syntax of an INI file, as people type it. */
#ifndef SLUICE_CONFIG_INI_LINES_H
#define SLUICE_CONFIG_INI_LINES_H

#include "base/error.h"

/* Gets a section's header with `value` NULL, or a key and its value. It may change both in place. */
typedef bool ini_visitor(void *user, int line, char *name, char *value, sluice_error *err);

/* Visits the lines in order. An error, the visitor's too, starts with "FILE:LINE: ". */
bool ini_visit(const char *path, ini_visitor *visit, void *user, sluice_error *err);
/* The length of a value, or of a line, without its comment. */
size_t ini_uncommented_length(const char *text);

#endif
