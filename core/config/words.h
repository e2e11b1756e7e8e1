/* Names, numbers and sizes as people type them. */
#ifndef SLUICE_CONFIG_WORDS_H
#define SLUICE_CONFIG_WORDS_H

#include "base/arena.h"

#define NO_BREAK_SPACE "\xc2\xa0" /* which an INI file reads as a blank, outside quotes */
#define BLANKS " \t"
#define DIGITS "0123456789"

/* Equal but for letter case, and for hyphens or spaces against underscores. */
bool same_name(const char *a, const char *b);
/* What follows `word` and any blanks at the start of `text`, or NULL if it does not start so. */
const char *after_word(const char *text, const char *word);
/* Cuts the blanks off both ends, in place. */
char *trim(char *text);
/* A checked copy in lower case. */
char *device_name(arena *memory, const char *text, sluice_error *err);

/* strtod, with a decimal point whatever locale the program around the library has chosen. */
double read_real(const char *text, char **end);
bool parse_switch(const char *text, bool *on, sluice_error *err);
/* A final k multiplies by 1024. */
bool parse_integer(const char *text, int64_t least, int64_t most, int64_t *number, sluice_error *err);
bool parse_real(const char *text, double least, double most, double *number, sluice_error *err);
/* "22G", "22 GiB" and "22GB" all count in powers of 1024. */
bool parse_size(const char *text, uint64_t *bytes, sluice_error *err);

/* An array in an arena that holds `items` and has room for one more. It grows by doubling. */
void *array_with_room(arena *memory, void *items, size_t count, size_t size, sluice_error *err);

#endif
