/* Recognising the steps of a tokenizer.json as one of the tokenizers that GGUF can describe. */
#ifndef SLUICE_CONVERT_HF_PIPELINE_H
#define SLUICE_CONVERT_HF_PIPELINE_H

#include "text/split_patterns.h"
#include "text/vocab_keys.h"

#include <jansson.h>

typedef struct {
    const split_pattern *pattern; /* NULL for SentencePiece */
    bool nfc, whole_pieces;
    bool add_space;
    prefix_rule prefix;
    bool splits_words;            /* SentencePiece merges only up to each space */
    const json_t *before, *after; /* the ids of the tokens put around a text, or NULL */
} hf_pipeline;

/* The result points into `tokenizer`. */
bool hf_pipeline_read(const json_t *tokenizer, hf_pipeline *out, sluice_error *err);

/* Whether a member is this string. */
bool json_member_is(const json_t *object, const char *key, const char *text);

#endif
