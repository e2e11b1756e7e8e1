/* There is no index. A match that holds stays the longest, and a search after one has broken reads 4 bytes
 * for each token of the text, of which a step's attention reads thousands. */
#include "engine/lookup.h"

enum {
    LONGEST_SEARCHED = 32,
    ANCHORING = 8, /* a match this strong was a copy, which is likely to go on after an edit */
    ANCHOR_REACH = 12,
    ANCHOR_BONUS = 2,
};

static int32_t match_length(const int32_t *text, int32_t source, int32_t count) {
    int32_t length = 0, most = MIN(source, LONGEST_SEARCHED);
    while (length < most && text[source - 1 - length] == text[count - 1 - length])
        length++;
    return length;
}

static void consider(lookup *l, int32_t source, int32_t strength) {
    if (strength > l->strength)
        *l = (lookup){source, strength, l->anchor};
}

/* Of equal matches, one just after the anchor wins, and otherwise the latest. */
static void search(lookup *l, const int32_t *text, int32_t count) {
    l->strength = 0;
    for (int32_t source = l->anchor; source && source < MIN(l->anchor + ANCHOR_REACH, count); source++) {
        int32_t length = match_length(text, source, count);
        consider(l, source, length ? length + ANCHOR_BONUS : 0);
    }
    for (int32_t source = count - 1; source > 0 && l->strength < LONGEST_SEARCHED; source--)
        if (text[source - 1] == text[count - 1])
            consider(l, source, match_length(text, source, count));
}

void lookup_advance(lookup *l, const int32_t *text, int32_t count) {
    if (l->strength > ANCHOR_BONUS && text[l->source] == text[count - 1]) {
        l->source++;
        l->strength++;
        return;
    }
    if (l->strength >= ANCHORING)
        l->anchor = l->source;
    search(l, text, count);
}
