/* Guesses how a text goes on, from the earlier place that ends most like it. */
#ifndef SLUICE_ENGINE_LOOKUP_H
#define SLUICE_ENGINE_LOOKUP_H

#include "base/common.h"

/* A zeroed lookup has found nothing. */
typedef struct {
    int32_t source;   /* the position of the token that is guessed to come next */
    int32_t strength; /* roughly how many tokens before it match the text's end; 0 if none does */
    int32_t anchor;   /* where the last long match broke off; 0 if there was none */
} lookup;

/* Call it for each length in turn, starting at any. */
void lookup_advance(lookup *l, const int32_t *text, int32_t count);

#endif
