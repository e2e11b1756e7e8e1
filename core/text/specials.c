/* The sorted spellings serve as a trie: those that share a prefix lie together, the shortest first. */
#include "text/specials.h"

#include <stdlib.h>
#include <string.h>

/* This bounds the work at each byte of a text. */
enum { MAX_SPECIAL_BYTES = 256 };

bool specials_add(special_set *set, special entry, sluice_error *err) {
    if (entry.text.length > MAX_SPECIAL_BYTES)
        return FAIL(err, "special token %d is longer than the limit of %d bytes", entry.token,
                    MAX_SPECIAL_BYTES);
    if (!entry.text.length)
        return true;
    set->starts[(uint8_t)entry.text.data[0]] = true;
    return buffer_append(&set->sorted, &entry, sizeof entry, err);
}

static int by_text(const void *first, const void *second) {
    const special *a = first, *b = second;
    int order = memcmp(a->text.data, b->text.data, MIN(a->text.length, b->text.length));
    if (!order)
        order = (int)a->text.length - (int)b->text.length;
    return order ? order : a->token - b->token;
}

void specials_seal(special_set *set) {
    if (set->sorted.size)
        qsort(set->sorted.data, set->sorted.size / sizeof(special), sizeof(special), by_text);
}

void specials_free(special_set *set) {
    buffer_free(&set->sorted);
}

/* The first entry whose byte at `depth` is at least `byte`. One that has ended counts as less. */
static const special *first_from(const special *low, const special *high, size_t depth, int byte) {
    while (low < high) {
        const special *middle = low + (high - low) / 2;
        if (depth < middle->text.length && (uint8_t)middle->text.data[depth] >= byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* How many bytes from here a control token may cover. */
static size_t control_room(special_search *search) {
    for (; search->literal_count; search->literal++, search->literal_count--)
        if (search->literal->end > MAX(search->at, search->literal->begin))
            return MAX(search->at, search->literal->begin) - search->at;
    return SIZE_MAX;
}

static const special *longest_here(const special_set *set, special_search *search) {
    const special *low = (const special *)set->sorted.data, *high = low + set->sorted.size / sizeof *low;
    const special *longest = NULL;
    size_t room = control_room(search);
    for (size_t depth = 0; low < high && search->at + depth < search->length; depth++) {
        int byte = (uint8_t)search->text[search->at + depth];
        low = first_from(low, high, depth, byte);
        high = first_from(low, high, depth, byte + 1);
        if (low < high && low->text.length == depth + 1 && (!low->control || depth < room))
            longest = low;
    }
    return longest;
}

const special *specials_next(const special_set *set, special_search *search) {
    for (; search->at < search->length; search->at++) {
        const special *found =
            set->starts[(uint8_t)search->text[search->at]] ? longest_here(set, search) : NULL;
        if (found)
            return found;
    }
    return NULL;
}
