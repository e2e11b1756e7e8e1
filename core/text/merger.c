/* A long piece is merged one small window at a time, which keeps the work linear and in the cache.
 *
 * That is exact. A row of tokens is what merging their text gives if and only if each two neighbours are what
 * merging their own text gives, because the first merge to cross a boundary would cross it in that pair
 * alone. So each window starts a few tokens before the end of the last. If it finds the first of them again,
 * all neighbours still agree; if not, it starts further back. */
#include "text/merger.h"

#include <utf8proc.h>

enum { WINDOW_BYTES = 128, OVERLAP_TOKENS = 2, WINDOW_PER_OVERLAP = 8 };

#define NO_MERGE UINT64_MAX

typedef struct {
    merged_part part;
    uint32_t previous, next; /* the neighbours that are left */
    int32_t with_next;       /* the token that it and the next would make */
} symbol;

/* One symbol per character, and a last one that marks the end. A tournament finds the best merge: leaf
 * count + i holds rank and position for symbol i and its next, and every node the least of its two children.
 */
typedef struct {
    const merge_rules *rules;
    const char *piece;
    symbol *symbols;
    uint64_t *tree;
    uint32_t count;
} window;

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

static void read_characters(window *w, size_t begin, size_t end) {
    for (size_t at = begin, length; at < end; at += length, w->count++) {
        int32_t letter = (uint8_t)w->piece[at];
        length = letter < 0x80 ? 1 : (size_t)utf8proc_iterate((const uint8_t *)w->piece + at, -1, &letter);
        int32_t token = letter < ALPHABET_END ? w->rules->letters[letter]
                                              : spellings_find(w->rules->index, w->piece + at, length);
        w->symbols[w->count] = (symbol){{token, (uint32_t)at}, w->count - 1, w->count + 1, NO_TOKEN};
    }
    w->symbols[w->count].part.begin = (uint32_t)end;
}

static uint64_t merge_with_next(const window *w, uint32_t position) {
    symbol *left = &w->symbols[position];
    if (left->next == w->count)
        return NO_MERGE;
    const symbol *right = &w->symbols[left->next];
    gguf_string joined = {w->piece + left->part.begin, w->symbols[right->next].part.begin - left->part.begin};
    merge found = merge_rules_find(w->rules, left->part.token, right->part.token, joined);
    left->with_next = found.token;
    return found.token == NO_TOKEN ? NO_MERGE : (uint64_t)found.rank << 32 | position;
}

static void set_leaf(const window *w, uint32_t position, uint64_t value) {
    for (size_t node = (size_t)w->count + position; node; node /= 2) {
        w->tree[node] = value;
        value = MIN(value, w->tree[node ^ 1]);
    }
}

static void merge_symbols(const window *w) {
    w->tree[0] = NO_MERGE;
    for (uint32_t i = 0; i < w->count; i++)
        w->tree[(size_t)w->count + i] = merge_with_next(w, i);
    for (size_t node = w->count - 1; node; node--)
        w->tree[node] = MIN(w->tree[2 * node], w->tree[2 * node + 1]);
    while (w->tree[1] != NO_MERGE) {
        uint32_t position = (uint32_t)w->tree[1];
        symbol *left = &w->symbols[position];
        uint32_t gone = left->next;
        left->part.token = left->with_next;
        left->next = w->symbols[gone].next;
        w->symbols[left->next].previous = position;
        set_leaf(w, gone, NO_MERGE);
        set_leaf(w, position, merge_with_next(w, position));
        if (position)
            set_leaf(w, left->previous, merge_with_next(w, left->previous));
    }
}

static bool merge_window(merger *m, window *w, size_t begin, size_t end, sluice_error *err) {
    m->symbols.size = m->tree.size = 0;
    w->symbols = buffer_extend(&m->symbols, (end - begin + 1) * sizeof *w->symbols, err);
    w->tree = buffer_extend(&m->tree, 2 * (end - begin) * sizeof *w->tree, err);
    if (!w->symbols || !w->tree)
        return false;
    read_characters(w, begin, end);
    merge_symbols(w);
    return true;
}

/* Puts the window's tokens after the first `kept` parts. */
static bool replace_parts(merger *m, size_t kept, const window *w, sluice_error *err) {
    m->parts.size = kept * sizeof(merged_part);
    merged_part *part = buffer_extend(&m->parts, w->count * sizeof *part, err);
    if (!part)
        return false;
    for (uint32_t i = 0; i < w->count; i = w->symbols[i].next)
        *part++ = w->symbols[i].part;
    m->parts.size = (size_t)((char *)part - m->parts.data);
    return true;
}

bool merger_run(merger *m, const char *piece, size_t length, sluice_error *err) {
    m->parts.size = 0;
    for (size_t done = 0, overlap = OVERLAP_TOKENS; done < length;) {
        const merged_part *parts = (const merged_part *)m->parts.data;
        size_t count = m->parts.size / sizeof *parts;
        size_t kept = count > overlap ? count - overlap : 0;
        size_t begin = kept ? parts[kept].begin : 0;
        /* The window grows with the overlap, so repeated work stays in proportion to progress. */
        size_t end = MIN(length, done + MAX(WINDOW_BYTES, WINDOW_PER_OVERLAP * (done - begin)));
        while (end < length && continues_character(piece[end]))
            end++;
        window w = {.rules = m->rules, .piece = piece};
        if (!merge_window(m, &w, begin, end, err))
            return false;
        if (kept && w.symbols[w.symbols[0].next].part.begin != parts[kept + 1].begin) {
            overlap *= 2;
            continue;
        }
        if (!replace_parts(m, kept, &w, err))
            return false;
        done = end;
        overlap = OVERLAP_TOKENS;
    }
    return true;
}

void merger_free(merger *m) {
    buffer_free(&m->parts);
    buffer_free(&m->symbols);
    buffer_free(&m->tree);
}
