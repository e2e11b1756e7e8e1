/* The patterns that cut text into pieces for byte-level BPE, under the names that GGUF files know them by. */
#ifndef SLUICE_TEXT_SPLIT_PATTERNS_H
#define SLUICE_TEXT_SPLIT_PATTERNS_H

#include "weights/gguf.h"

typedef struct {
    const char *names[12];  /* values of tokenizer.ggml.pre, the usual one first */
    const char *published;  /* as tokenizer.json spells it */
    const char *expression; /* the same for PCRE2; it matches at any place in any text */
    bool digits_first;      /* tokenizer.json cuts out each digit beforehand; `expression` includes that */
    bool nfc;
    bool whole_pieces; /* a piece that is a token is that token, whatever the merges would make of it */
    bool adds_bos;     /* where the file does not say */
} split_pattern;

const split_pattern *split_pattern_named(gguf_string name, sluice_error *err);
/* NULL if unknown. A NULL `published` is the pattern built into tokenizer.json's ByteLevel step.
 * `whole_pieces` only chooses between names for one pattern. */
const split_pattern *split_pattern_published(const char *published, bool digits_first, bool whole_pieces);

#endif
