/* Jinja for chat templates, as Hugging Face transformers sets it up: an immutable sandbox with trim_blocks,
 * lstrip_blocks, break and continue, {% generation %}, Python's tojson, raise_exception and strftime_now.
 *
 * Left out, and an error if used: include, import, extends, block and autoescape; the filters filesizeformat,
 * pprint, random, striptags, urlencode, urlize, wordwrap and xmlattr; lipsum; integers beyond 64 bits.
 *
 * Templates are untrusted. They reach nothing but their variables and the clock, within these limits. */
#ifndef SLUICE_TEXT_JINJA_H
#define SLUICE_TEXT_JINJA_H

#include "base/arena.h"
#include "text/vocab.h"

#include <jansson.h>

enum {
    JINJA_MAX_SOURCE = 1 << 20,  /* bytes of a template */
    JINJA_MAX_DEPTH = 1000,      /* nested syntax, calls and data; a stack of 1 MiB holds them */
    JINJA_MAX_STEPS = 200000000, /* a step is about one node, item or character, or 32 bytes in bulk */
    JINJA_MAX_TEXT = 64 << 20,   /* bytes of the output, and of any other string or list */
    JINJA_MAX_MEMORY = 1 << 30,  /* bytes allocated by one rendering, none of which is reused */
    JINJA_MAX_RANGE = 100000     /* items of range(), as in Jinja's sandbox */
};

/* Where a byte came from. Message i has MARK_MESSAGE + i % MESSAGE_MARKS, though escaping it or changing its
 * case leaves MARK_REQUEST. */
enum { MARK_TEMPLATE, MARK_REQUEST, MARK_MESSAGE, MESSAGE_MARKS = 256 - MARK_MESSAGE };

/* What stands between two of these in a string counts as the template's own text. No parsed JSON holds one.
 */
#define JINJA_TRUST "\xff"

/* Never changed by rendering, so threads may share it. */
typedef struct jinja_template jinja_template;

typedef struct {
    const char *text; /* with no NUL after it */
    size_t length;
    const text_range *literal; /* the bytes that came from the request: sorted and disjoint */
    size_t literal_count;
    const uint8_t *marks; /* one for each byte */
    arena memory;
} jinja_output;

/* Errors of both calls start with "line N: " where a line is to blame. */
jinja_template *jinja_compile(const char *source, size_t length, sluice_error *err);
void jinja_free(jinja_template *compiled);

/* The variables are the members of two objects, and those of `request` win. Strings in `defaults` count as
 * the template's own text, and so does a message's role if it is a well-known word, because templates build
 * control tokens from it. On success the caller releases out->memory. */
bool jinja_render(const jinja_template *compiled, json_t *defaults, json_t *request, jinja_output *out,
                  sluice_error *err);

#endif
