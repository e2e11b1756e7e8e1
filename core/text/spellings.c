/* An open-addressed hash table from spellings to tokens. */
#include "text/spellings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <xxhash.h>

struct spelling_slot {
    uint32_t tag; /* of the hash, so that a miss seldom reads a spelling; 0 in an empty slot */
    int32_t token;
};

size_t hash_table_size(size_t count) {
    size_t size = 2;
    while (size < 2 * count)
        size *= 2;
    return size;
}

bool spellings_init(spellings *index, const gguf_string *of, size_t count, arena *memory, sluice_error *err) {
    size_t size = hash_table_size(count);
    *index = (spellings){.of = of, .mask = size - 1};
    if (getentropy(&index->seed, sizeof index->seed))
        return FAIL_ERRNO(err, "cannot get random numbers");
    index->slots = arena_alloc(memory, size, sizeof *index->slots, err);
    return index->slots;
}

static uint64_t hash_of(const spellings *index, gguf_string text) {
    return XXH3_64bits_withSeed(text.data, text.length, index->seed);
}

void spellings_prefetch(const spellings *index, gguf_string text) {
    __builtin_prefetch(&index->slots[hash_of(index, text) & index->mask]);
}

/* The slot that holds this spelling, or the empty one where it belongs. */
static struct spelling_slot *slot_for(const spellings *index, gguf_string text, uint32_t *tag) {
    uint64_t hash = hash_of(index, text);
    *tag = (uint32_t)(hash >> 32) | 1;
    for (;; hash++) {
        struct spelling_slot *slot = &index->slots[hash & index->mask];
        if (!slot->tag || (slot->tag == *tag && index->of[slot->token].length == text.length &&
                           !memcmp(index->of[slot->token].data, text.data, text.length)))
            return slot;
    }
}

void spellings_add(spellings *index, int32_t token) {
    uint32_t tag;
    struct spelling_slot *slot = slot_for(index, index->of[token], &tag);
    if (!slot->tag)
        *slot = (struct spelling_slot){tag, token};
}

int32_t spellings_find(const spellings *index, const char *text, size_t length) {
    uint32_t tag;
    const struct spelling_slot *slot = slot_for(index, (gguf_string){text, length}, &tag);
    return slot->tag ? slot->token : NO_TOKEN;
}

bool split_at_space(gguf_string text, gguf_string *left, gguf_string *right) {
    const char *space = text.length ? memchr(text.data, ' ', text.length) : NULL;
    if (!space)
        return false;
    *left = (gguf_string){text.data, (size_t)(space - text.data)};
    *right = (gguf_string){space + 1, text.length - left->length - 1};
    return true;
}

int spelled_byte(gguf_string spelling) {
    const char *text = spelling.data;
    if (spelling.length != strlen("<0x0A>") || memcmp(text, "<0x", 3) != 0 || !isxdigit((uint8_t)text[3]) ||
        !isxdigit((uint8_t)text[4]) || text[5] != '>')
        return -1;
    return (int)strtol((char[]){text[3], text[4], '\0'}, NULL, 16);
}
