/* The tokens and merges of a tokenizer.json, as the lists that GGUF keeps. */
#ifndef SLUICE_CONVERT_HF_TOKENS_H
#define SLUICE_CONVERT_HF_TOKENS_H

#include "base/arena.h"
#include "convert/hf_pipeline.h"

/* The strings point into the JSON values that were read, or into `memory`. */
typedef struct {
    arena memory;
    uint32_t count;
    gguf_string *spellings;
    int32_t *types;
    float *scores;       /* for SentencePiece */
    gguf_string *merges; /* "LEFT RIGHT"; for SentencePiece, the token that each makes */
    size_t merge_count;
} hf_tokens;

/* `settings` is tokenizer_config.json, or NULL. The caller frees out->memory, after a failure too. */
bool hf_tokens_read(const json_t *tokenizer, const json_t *settings, const hf_pipeline *pipeline,
                    uint32_t rows, hf_tokens *out, sluice_error *err);

/* The token with this number, or this spelling, or an added token's; NO_TOKEN if there is none. */
int32_t hf_tokens_find(const hf_tokens *tokens, const json_t *value);

static inline gguf_string string_of_json(const json_t *value) {
    return (gguf_string){json_string_value(value), json_string_length(value)};
}

#endif
