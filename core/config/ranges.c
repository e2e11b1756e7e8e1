/* Sets of layers and experts, as the INI file writes them. */
#include "config/rule_list.h"
#include "config/words.h"

#include <stdlib.h>
#include <string.h>

/* Each take_ function moves *text past what it reads and the blanks after that. */

static bool take_mark(const char **text, const char *mark) {
    if (strncmp(*text, mark, strlen(mark)) != 0)
        return false;
    *text += strlen(mark);
    *text += strspn(*text, BLANKS);
    return true;
}

static bool take_index(const char **text, int32_t *index) {
    size_t digits = strspn(*text, DIGITS);
    if (!digits || digits > 9)
        return false;
    *index = (int32_t)strtol(*text, NULL, 10);
    *text += digits;
    return take_mark(text, "");
}

static bool take_percentage(const char **text, double *percent) {
    char *end;
    *percent = read_real(*text, &end);
    bool ok = end != *text && *percent >= 0 && *percent <= 100;
    *text = end;
    return ok && take_mark(text, "%");
}

static bool take_range(const char **text, index_range *range) {
    if (!take_index(text, &range->first))
        return false;
    range->last = range->first;
    if (take_mark(text, "-") && !take_index(text, &range->last))
        range->last = INT32_MAX;
    return range->first <= range->last;
}

bool index_set_parse(arena *memory, const char *text, index_set *set, sluice_error *err) {
    *set = (index_set){0};
    if (same_name(text, "all"))
        return true;
    index_range *ranges = NULL;
    const char *rest = text;
    do {
        ranges = array_with_room(memory, ranges, set->count, sizeof *ranges, err);
        if (!ranges)
            return false;
        if (!take_range(&rest, &ranges[set->count++]))
            return FAIL(err, "expected all, or numbers and rising ranges such as 0-15, 40, not '%.100s'",
                        text);
        take_mark(&rest, ",");
    } while (*rest);
    set->ranges = ranges;
    return true;
}

bool layer_choice_parse(arena *memory, const char *text, layer_choice *choice, sluice_error *err) {
    *choice = (layer_choice){0};
    const char *last = after_word(text, "last"), *rest = last ? last : after_word(text, "all");
    if (!rest)
        return index_set_parse(memory, text, &choice->listed, err);
    bool ok = !last || (take_index(&rest, &choice->last) && choice->last);
    if (ok && take_mark(&rest, ","))
        ok = take_percentage(&rest, &choice->part_begin) && take_mark(&rest, "-") &&
             take_percentage(&rest, &choice->part_end) && choice->part_begin < choice->part_end;
    return (ok && !*rest) ||
           FAIL(err, "expected layers such as all, 6-47, last 20 or last 20, 0%%-75%%, not '%.100s'", text);
}
