/* What GBNF and regular expressions have in common: characters, hexadecimal escapes and repeat counts. */
#ifndef SLUICE_TEXT_GRAMMAR_SCANNER_H
#define SLUICE_TEXT_GRAMMAR_SCANNER_H

#include "text/grammar/builder.h"

typedef struct {
    const char *at, *end; /* valid UTF-8 */
} scanner;

/* The next byte, or 0 at the end. */
static inline char scan_peek(const scanner *s) {
    return s->at < s->end ? *s->at : 0;
}

/* These consume what they find. */
bool scan_text(scanner *s, const char *text);
bool scan_character(scanner *s, uint32_t *character);
bool scan_hexadecimal(scanner *s, int digits, uint32_t *character);
bool scan_number(scanner *s, uint32_t *number);
/* One of * + ? {m} {m,} {m,n} {,n} */
bool scan_repeat(scanner *s, uint32_t *min, uint32_t *max);

#endif
