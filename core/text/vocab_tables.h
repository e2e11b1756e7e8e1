/* The inside of a vocabulary, for the files that load it and tokenize with it. */
#ifndef SLUICE_TEXT_VOCAB_TABLES_H
#define SLUICE_TEXT_VOCAB_TABLES_H

#include "text/merge_rules.h"
#include "text/specials.h"
#include "text/vocab_keys.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

typedef struct {
    const char *text; /* the bytes it stands for, then a NUL */
    uint32_t length;
    uint8_t type; /* a token_type */
    bool ends_generation;
} token_entry;

struct sluice_vocab {
    gguf *file;
    arena memory;

    int32_t size;
    token_entry *tokens;
    spellings index; /* finds only the tokens that plain text may become */
    merge_rules rules;
    special_set specials;
    int32_t bos, eos;
    bool add_bos, add_eos;

    /* Byte-level BPE. */
    pcre2_code *split; /* NULL for SentencePiece */
    bool nfc, whole_pieces;

    /* SentencePiece. */
    bool add_space;
    prefix_rule prefix;
    int32_t unknown;
    int32_t byte_tokens[256];
};

/* vocab_roles.c: reads which tokens start and end a text or a reply. The tokens' types must be known. */
bool vocab_read_roles(sluice_vocab *vocab, sluice_error *err);

#endif
