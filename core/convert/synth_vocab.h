/* A made-up vocabulary, so that a model with random weights can be run like any other. */
#ifndef SLUICE_CONVERT_SYNTH_VOCAB_H
#define SLUICE_CONVERT_SYNTH_VOCAB_H

#include "convert/gguf_writer.h"

/* Writes every tokenizer.* key for `count` tokens, from a thousand to a few million. */
bool synth_vocab_write(gguf_writer *writer, uint32_t count, sluice_error *err);

#endif
