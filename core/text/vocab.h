/* What the rest of the core needs of a vocabulary, beyond the public calls. */
#ifndef SLUICE_TEXT_VOCAB_H
#define SLUICE_TEXT_VOCAB_H

#include "weights/gguf.h"

typedef struct {
    size_t begin, end;
} text_range;

/* Reads the vocabulary of a GGUF file. */
sluice_vocab *vocab_open(const char *path, sluice_error *err);
/* The file that the vocabulary came from, for the chat template and the like. */
const gguf *vocab_file(const sluice_vocab *vocab);
/* The file's BOS and EOS tokens, whether or not they are added to texts; -1 where it names none. */
int32_t vocab_bos_token(const sluice_vocab *vocab);
int32_t vocab_eos_token(const sluice_vocab *vocab);
/* The token that the file spells so, or -1. */
int32_t vocab_find_token(const sluice_vocab *vocab, const char *spelling);

/* sluice_tokenize, except that no control token is recognised where it would overlap one of the `literal`
 * ranges, which are sorted and disjoint. The ranges change nothing else. */
bool vocab_tokenize(const sluice_vocab *vocab, const char *text, size_t length, unsigned flags,
                    const text_range *literal, size_t literal_count, int32_t **tokens, size_t *count,
                    sluice_error *err);

#endif
