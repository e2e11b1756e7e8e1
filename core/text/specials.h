/* Finding the tokens that are cut out of a text before anything else: control and user-defined ones. */
#ifndef SLUICE_TEXT_SPECIALS_H
#define SLUICE_TEXT_SPECIALS_H

#include "text/vocab.h"

typedef struct {
    gguf_string text;
    int32_t token;
    bool control;
} special;

/* A zeroed set is empty. Add to it, then seal it. */
typedef struct {
    buffer sorted;    /* of special, by text */
    bool starts[256]; /* by first byte */
} special_set;

bool specials_add(special_set *set, special entry, sluice_error *err);
void specials_seal(special_set *set);
void specials_free(special_set *set);

/* A search through one text, from left to right. */
typedef struct {
    const char *text;
    size_t length;
    const text_range *literal; /* the ranges, still ahead, that no control token may overlap */
    size_t literal_count;
    size_t at;
} special_search;

/* Moves search->at to the next special token and returns the longest one there; or to the end, with NULL. */
const special *specials_next(const special_set *set, special_search *search);

#endif
