/* Names, numbers and sizes as people type them. */
#include "config/words.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int folded(char c) {
    return c == '-' || c == ' ' ? '_' : tolower((unsigned char)c);
}

bool same_name(const char *a, const char *b) {
    while (*a && folded(*a) == folded(*b))
        a++, b++;
    return !*a && !*b;
}

/* Edit distance, in which swapping two neighbours is one edit. Looks only at the start of long names. */
static size_t distance(const char *a, const char *b) {
    enum { LONGEST = 40 };
    size_t rows = strnlen(a, LONGEST), columns = strnlen(b, LONGEST);
    size_t cost[LONGEST + 1][LONGEST + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t least = i + j;
            if (i && j)
                least = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                            cost[i - 1][j - 1] + (folded(a[i - 1]) != folded(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[rows][columns];
}

/* Relative to the length, or else the shortest name would be nearest to everything strange. */
static double unlikeness(const char *typed, const char *name) {
    typed += strspn(typed, "-");
    name += strspn(name, "-");
    return (double)distance(typed, name) / (double)(strlen(typed) + strlen(name) + 1);
}

const char *sluice_nearer_name(const char *typed, const char *best, const char *candidate) {
    return best && unlikeness(typed, best) <= unlikeness(typed, candidate) ? best : candidate;
}

const char *after_word(const char *text, const char *word) {
    size_t length = strlen(word);
    if (strncasecmp(text, word, length) != 0 || isalpha((unsigned char)text[length]))
        return NULL;
    return text + length + strspn(text + length, BLANKS);
}

char *trim(char *text) {
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length && isblank((unsigned char)text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

char *device_name(arena *memory, const char *text, sluice_error *err) {
    size_t length = strlen(text);
    if (!length || strcspn(text, BLANKS ",:;#=[]\"'\r\n\v\f") < length || strstr(text, NO_BREAK_SPACE)) {
        FAIL(err, "'%.100s' is not the name of one device, such as cpu; `sluice devices` lists them", text);
        return NULL;
    }
    char *name = arena_text(memory, text, length, err);
    for (size_t i = 0; name && i < length; i++)
        name[i] = (char)tolower((unsigned char)name[i]);
    return name;
}

double read_real(const char *text, char **end) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    *end = (char *)text;
    if (!plain)
        return 0;
    double value = strtod_l(text, end, plain);
    freelocale(plain);
    return value;
}

bool parse_switch(const char *text, bool *on, sluice_error *err) {
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (same_name(text, words[i])) {
            *on = i % 2;
            return true;
        }
    }
    return FAIL(err, "expected on or off, not '%.100s'", text);
}

bool parse_integer(const char *text, int64_t least, int64_t most, int64_t *number, sluice_error *err) {
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    bool ok = end != text && !errno;
    if (ok && tolower((unsigned char)*end) == 'k') {
        ok = !__builtin_mul_overflow(value, 1024, &value);
        end++;
    }
    if (!ok || *end || value < least || value > most)
        return FAIL(err, "expected a whole number from %" PRId64 " to %" PRId64 ", not '%.100s'", least, most,
                    text);
    *number = value;
    return true;
}

bool parse_real(const char *text, double least, double most, double *number, sluice_error *err) {
    char *end;
    double value = read_real(text, &end);
    if (end == text || *end || !(value >= least && value <= most))
        return FAIL(err, "expected a number from %g to %g, written like 0.5, not '%.100s'", least, most,
                    text);
    *number = value;
    return true;
}

bool parse_size(const char *text, uint64_t *bytes, sluice_error *err) {
    static const char *const units[][3] = {{"B", "byte", "bytes"},
                                           {"K", "KiB", "KB"},
                                           {"M", "MiB", "MB"},
                                           {"G", "GiB", "GB"},
                                           {"T", "TiB", "TB"}};
    char *end;
    double value = read_real(text, &end);
    const char *unit = end + strspn(end, BLANKS);
    for (size_t power = 0; power < COUNT_OF(units); power++) {
        double scaled = ldexp(value, 10 * (int)power);
        for (size_t i = 0; i < COUNT_OF(units[0]); i++) {
            if (same_name(unit, units[power][i]) && scaled >= 1 && scaled < 0x1p63) {
                *bytes = (uint64_t)scaled;
                return true;
            }
        }
    }
    return FAIL(err, "expected a size with its unit, such as 22GiB or 512M, not '%.100s'", text);
}

void *array_with_room(arena *memory, void *items, size_t count, size_t size, sluice_error *err) {
    if (!powerof2(count))
        return items;
    void *larger = arena_alloc(memory, MAX(2 * count, 1), size, err);
    return larger && count ? memcpy(larger, items, count * size) : larger;
}
