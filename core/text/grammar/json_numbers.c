/* Numbers within bounds. Digits are compared with the bounds' from the left, for as long as they are equal.
 */
#include "text/grammar/json_rules.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FREE_DIGITS = 18,  /* of a whole part that nothing bounds: it fits 64 bits */
    BOUND_DIGITS = 20, /* a bound with more in its whole part is ignored */
    EXACT_DIGITS = 15, /* numbers that differ within so many are different doubles */
    MAX_DECIMALS = 30
};

/* The size of a bound, without its sign. */
typedef struct {
    char digits[BOUND_DIGITS + MAX_DECIMALS + 2]; /* with no point, and no zeros at the end */
    size_t whole;                                 /* how many precede the point; 0 if there is no bound */
    bool exclusive, negative;
} magnitude;

typedef struct {
    builder *b;
    const magnitude *low, *high;
    size_t whole, total; /* digits of the numbers in hand: before the point, and at most */
} digit_walk;

static magnitude magnitude_of(number_bound bound) {
    double value = json_number_value(bound.value);
    magnitude m = {.exclusive = bound.exclusive, .negative = value < 0};
    if (!bound.value || fabs(value) >= 1e20)
        return (magnitude){0};
    char text[sizeof m.digits + 8] = "";
    if (json_is_integer(bound.value))
        snprintf(text, sizeof text, "%" JSON_INTEGER_FORMAT, json_integer_value(bound.value));
    for (int decimals = 0; json_is_real(bound.value) && decimals <= MAX_DECIMALS; decimals++)
        if (snprintf(text, sizeof text, "%.*f", decimals, value) && strtod(text, NULL) == value)
            break;
    size_t length = 0;
    const char *start = text + (*text == '-');
    m.whole = strspn(start, "0123456789");
    for (const char *c = start; *c; c++)
        if (*c >= '0' && *c <= '9')
            m.digits[length++] = *c;
    while (length && m.digits[length - 1] == '0')
        m.digits[--length] = '\0';
    return m;
}

/* What may follow the first `at` digits, which so far equal the low bound's, the high one's or neither. */
static element digits_from(const digit_walk *w, size_t at, bool on_low, bool on_high) {
    builder *b = w->b;
    element rule = new_rule(b), point = at == w->whole ? literal(b, ".") : EMPTY,
            digit = byte_range('0', '9');
    if (!on_low && !on_high) {
        size_t whole_left = at < w->whole ? w->whole - at : 0, decimals = w->total - at - whole_left;
        element fraction =
            SEQUENCE(b, at <= w->whole ? literal(b, ".") : EMPTY, repeated(b, digit, 1, decimals));
        return SEQUENCE(b, repeated(b, digit, whole_left, whole_left), optional(b, fraction));
    }
    bool too_low = on_low && (w->low->digits[at] || w->low->exclusive);
    bool too_high = on_high && !w->high->digits[at] && w->high->exclusive;
    if (at >= w->whole && !too_low && !too_high)
        ALTERNATIVE(b, rule, EMPTY);
    int first = on_low ? MAX(w->low->digits[at], '0') : '0',
        last = on_high ? MAX(w->high->digits[at], '0') : '9';
    if (at == w->total || first > last)
        return rule;
    if (on_low)
        ALTERNATIVE(b, rule, point, byte_range(first, first),
                    digits_from(w, at + 1, true, on_high && first == last));
    if (on_high && (!on_low || first < last))
        ALTERNATIVE(b, rule, point, byte_range(last, last), digits_from(w, at + 1, false, true));
    if (first + on_low <= last - on_high)
        ALTERNATIVE(b, rule, point, byte_range(first + on_low, last - on_high),
                    digits_from(w, at + 1, false, false));
    return rule;
}

static element magnitudes_between(builder *b, bool fractions, const magnitude *low, const magnitude *high) {
    static const magnitude power_of_ten = {.digits = "1"};
    element rule = new_rule(b);
    size_t longest = high->whole ? high->whole : MAX(low->whole + (low->whole >= FREE_DIGITS), FREE_DIGITS);
    size_t needed = MAX(strlen(low->digits), strlen(high->digits));
    for (size_t whole = low->whole; whole <= longest; whole++) {
        size_t total = fractions ? MAX(whole, MAX(EXACT_DIGITS, needed)) : whole;
        digit_walk w = {b, low, high, whole, total};
        bool on_low = whole == low->whole, on_high = whole == high->whole;
        /* A longer whole part starts with 1 or more. */
        if (!on_low && on_high)
            w.low = &power_of_ten;
        ALTERNATIVE(b, rule,
                    on_low || on_high ? digits_from(&w, 0, true, on_high)
                                      : SEQUENCE(b, byte_range('1', '9'), digits_from(&w, 1, false, false)));
    }
    return rule;
}

static element any_number(builder *b) {
    element digit = byte_range('0', '9');
    element whole =
        CHOICE(b, literal(b, "0"), SEQUENCE(b, byte_range('1', '9'), repeated(b, digit, 0, FREE_DIGITS - 1)));
    element fraction = SEQUENCE(b, literal(b, "."), repeated(b, digit, 1, BOUND_DIGITS));
    element exponent =
        SEQUENCE(b, byte_among(b, "eE"), optional(b, byte_among(b, "+-")), repeated(b, digit, 1, 2));
    return SEQUENCE(b, optional(b, literal(b, "-")), whole, optional(b, fraction), optional(b, exponent));
}

element json_number(json_rules *j, bool fractions, number_bound low_bound, number_bound high_bound) {
    builder *b = j->b;
    magnitude low = magnitude_of(low_bound), high = magnitude_of(high_bound);
    if (fractions && !low.whole && !high.whole)
        return any_number(b);
    const magnitude zero = {.whole = 1}, above_zero = {.whole = 1, .exclusive = true};
    bool has_negatives = !low.whole || low.negative;
    element rule = new_rule(b);
    if (!high.negative)
        ALTERNATIVE(b, rule, magnitudes_between(b, fractions, has_negatives ? &zero : &low, &high));
    if (has_negatives)
        ALTERNATIVE(b, rule, literal(b, "-"),
                    magnitudes_between(b, fractions, high.negative ? &high : &above_zero, &low));
    return rule;
}
