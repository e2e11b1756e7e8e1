/* A text's tokens, and a key for each of its beginnings, under which the state at that point is kept. */
#ifndef SLUICE_STATE_TRANSCRIPT_H
#define SLUICE_STATE_TRANSCRIPT_H

#include "base/error.h"

typedef struct {
    uint8_t bytes[32];
} state_key;

typedef struct {
    int32_t *tokens;
    int32_t count;
    state_key *chain; /* the key after each whole page, as far as it was needed */
    int32_t chained;
} transcript;

/* Call transcript_free even after a failure. */
bool transcript_init(transcript *t, int32_t capacity, sluice_error *err);
void transcript_free(transcript *t);
void transcript_append(transcript *t, const int32_t *tokens, int32_t count);
/* Keeps at most `count` tokens. */
void transcript_cut(transcript *t, int32_t count);
/* The length of the beginning that both have. */
int32_t transcript_shared(const transcript *a, const transcript *b);

/* SHA-256. */
bool state_key_of(const void *bytes, size_t size, state_key *key);
/* The key of the record of this kind that ends after `length` tokens. `root` stands for the model, and is the
 * same in every call. */
bool transcript_key(transcript *t, const state_key *root, int32_t length, char kind, state_key *key);

#endif
