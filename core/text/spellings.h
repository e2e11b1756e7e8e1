/* Tokens as a file spells them, and the way back from a spelling to its token. */
#ifndef SLUICE_TEXT_SPELLINGS_H
#define SLUICE_TEXT_SPELLINGS_H

#include "base/arena.h"
#include "weights/gguf.h"

#include <string.h>

/* How SentencePiece spells a space: U+2581. */
#define SPACE_MARK "\xe2\x96\x81"

enum { NO_TOKEN = -1, SPACE_MARK_BYTES = sizeof SPACE_MARK - 1, ALPHABET_END = 0x144 };

typedef struct {
    const gguf_string *of; /* by token */
    struct spelling_slot *slots;
    size_t mask;
    uint64_t seed; /* unknown to whoever made the file, who so cannot make spellings collide */
} spellings;

/* The power of two that `count` entries fill half of at most. */
size_t hash_table_size(size_t count);

/* Makes room for `count` tokens. None can be found until it is added. */
bool spellings_init(spellings *index, const gguf_string *of, size_t count, arena *memory, sluice_error *err);
/* Of two tokens that are spelled alike, the first stays. */
void spellings_add(spellings *index, int32_t token);
int32_t spellings_find(const spellings *index, const char *text, size_t length);
/* Starts to load the memory that adding or finding this spelling will need. */
void spellings_prefetch(const spellings *index, gguf_string text);

/* The printable character, below ALPHABET_END, that byte-level BPE spells a byte with. */
static inline int32_t alphabet_letter(uint8_t byte) {
    if (byte <= ' ')
        return 0x100 + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return 0x121 + byte - 0x7f;
    return byte == 0xad ? 0x143 : byte;
}

static inline bool starts_with_space_mark(const char *text, size_t length) {
    return length >= SPACE_MARK_BYTES && !memcmp(text, SPACE_MARK, SPACE_MARK_BYTES);
}

/* Takes a merge, "LEFT RIGHT", apart. */
bool split_at_space(gguf_string text, gguf_string *left, gguf_string *right);

/* The byte that a SentencePiece token such as <0x0A> stands for, or -1. */
int spelled_byte(gguf_string spelling);

#endif
