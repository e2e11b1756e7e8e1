/* What the reader and the writer of a GGUF vocabulary must agree on. */
#ifndef SLUICE_TEXT_VOCAB_KEYS_H
#define SLUICE_TEXT_VOCAB_KEYS_H

#define GGML_KEY(name) "tokenizer.ggml." name

/* What tokenizer.json can say and the usual keys cannot. Other programs ignore these. */
#define KEY_NFC "tokenizer.sluice.nfc"                   /* overrides the split pattern's habit */
#define KEY_WHOLE_PIECES "tokenizer.sluice.whole_pieces" /* likewise */
#define KEY_PREFIX_RULE "tokenizer.sluice.prefix_rule"   /* a prefix_rule */
#define KEY_END_TOKENS "tokenizer.sluice.end_token_ids"  /* any number of tokens that end generation */

typedef enum {
    TOKEN_NORMAL = 1,
    TOKEN_UNKNOWN,
    TOKEN_CONTROL,
    TOKEN_USER_DEFINED,
    TOKEN_UNUSED,
    TOKEN_BYTE
} token_type;

/* Which of the stretches of text between special tokens get SentencePiece's added space. */
typedef enum {
    PREFIX_EVERY,
    PREFIX_UNSPACED,      /* those that do not start with a space */
    PREFIX_FIRST_UNSPACED /* of those, only one that starts the whole text */
} prefix_rule;

#endif
