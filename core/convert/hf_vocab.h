/* A Hugging Face tokenizer as GGUF keys. */
#ifndef SLUICE_CONVERT_HF_VOCAB_H
#define SLUICE_CONVERT_HF_VOCAB_H

#include "convert/gguf_writer.h"

/* Writes every tokenizer.* key, the chat template included, from the files in `folder`. The vocabulary is
 * padded with unused tokens to the `rows` of the embedding table. */
bool hf_vocab_write(gguf_writer *writer, const char *folder, uint32_t rows, sluice_error *err);

#endif
