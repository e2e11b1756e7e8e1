/* Sets of characters, and their spelling as ranges of bytes, which keeps a grammar's output valid UTF-8. */
#include "text/grammar/builder.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { FIRST_SURROGATE = 0xd800, LAST_SURROGATE = 0xdfff };

void add_characters(builder *b, buffer *set, uint32_t first, uint32_t last) {
    if (!b->failed && first <= last)
        builder_check(b,
                      buffer_append(set, &(character_range){first, last}, sizeof(character_range), b->err));
}

static int by_first(const void *a, const void *b) {
    return (int)((const character_range *)a)->first - (int)((const character_range *)b)->first;
}

void invert_characters(builder *b, buffer *set) {
    character_range *ranges = ITEMS_OF(character_range, *set);
    uint32_t count = COUNT_IN(character_range, *set), next = 0;
    if (count)
        qsort(ranges, count, sizeof *ranges, by_first);
    buffer inverse = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (ranges[i].first > next)
            add_characters(b, &inverse, next, ranges[i].first - 1);
        next = MAX(next, ranges[i].last + 1);
    }
    add_characters(b, &inverse, next, LAST_CHARACTER);
    buffer_free(set);
    *set = inverse;
}

/* Where to cut a range so that each part is a product of byte ranges: the first part's end, or `last`. */
static uint32_t first_cut(uint32_t first, uint32_t last) {
    static const uint32_t boundaries[] = {0x7f, 0x7ff, FIRST_SURROGATE - 1, LAST_SURROGATE, 0xffff};
    for (size_t i = 0; i < COUNT_OF(boundaries); i++)
        if (first <= boundaries[i] && boundaries[i] < last)
            return boundaries[i];
    for (uint32_t tail = 0x3f; last > 0x7f && (first | tail) != (last | tail); tail = tail << 6 | 0x3f) {
        if (first & tail)
            return first | tail;
        if (~last & tail)
            return (last & ~tail) - 1;
    }
    return last;
}

void spell_characters(builder *b, element rule, uint32_t first, uint32_t last) {
    if (first > last || (first >= FIRST_SURROGATE && last <= LAST_SURROGATE))
        return;
    uint32_t cut = first_cut(first, last);
    if (cut < last) {
        spell_characters(b, rule, first, cut);
        spell_characters(b, rule, cut + 1, last);
        return;
    }
    uint8_t low[4], high[4];
    element bytes[4];
    size_t length = (size_t)utf8proc_encode_char((int32_t)first, low);
    utf8proc_encode_char((int32_t)last, high);
    for (size_t i = 0; i < length; i++)
        bytes[i] = byte_range(low[i], high[i]);
    add_alternative(b, rule, bytes, length);
}
