/* Numbers from text and to text, as Python reads and writes them. */
#include "text/jinja/text.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS_PER_ATTEMPT = 64 };

/* The text for the C library to read: no white space around it and no underscores between its digits. NULL
 * where C would accept more than Python does. */
static char *numeral(run *r, value text, bool has_letters) {
    text = text_strip(r, text, ABSENT, SIDE_BOTH);
    run_spend(r, text.length);
    char *digits = run_alloc(r, text.length + 1, 1), *end = digits;
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = text.bytes[i];
        if (byte == '_' && i > 0 && i + 1 < text.length) {
            unsigned char before = text.bytes[i - 1], after = text.bytes[i + 1];
            if (has_letters ? isalnum(before) && isalnum(after) : isdigit(before) && isdigit(after))
                continue;
        }
        if (!isalnum(byte) && byte != '+' && byte != '-' && byte != '.')
            return NULL;
        *end++ = (char)tolower(byte);
    }
    return digits;
}

value text_to_integer(run *r, value text, int base) {
    char *digits = base == 0 || (base >= 2 && base <= 36) ? numeral(r, text, true) : NULL;
    if (!digits)
        return ABSENT;
    char *first = digits + (*digits == '+' || *digits == '-'), *end;
    int announced = first[0] != '0'   ? 0
                    : first[1] == 'x' ? 16
                    : first[1] == 'o' ? 8
                    : first[1] == 'b' ? 2
                                      : 0;
    if (announced && first[2] && (!base || base == announced)) {
        base = announced;
        first[1] = '0';
    }
    errno = 0;
    long long integer = strtoll(digits, &end, base ? base : 10);
    if (end == digits || *end)
        return ABSENT;
    if (errno)
        run_fail(r, "%s does not fit in 64 bits", digits);
    return integer_value(integer);
}

value text_to_real(run *r, value text) {
    char *digits = numeral(r, text, false), *end;
    if (!digits || strchr(digits, 'x'))
        return ABSENT;
    double real = strtod(digits, &end);
    return end == digits || *end ? ABSENT : real_value(real);
}

value real_truncated(run *r, double real) {
    if (!(real >= -0x1p63 && real < 0x1p63))
        run_fail(r, "%g does not fit in 64 bits", real);
    return integer_value((int64_t)real);
}

typedef struct {
    char digits[24];
    int exponent; /* of the first digit */
} decimal;

/* Whether `count` digits can stand for the number, which is positive. */
static bool fits_in_digits(double real, int count, decimal *out) {
    char text[48], *end;
    snprintf(text, sizeof text, "%#.*e", count - 1, real);
    text[1] = text[0]; /* over the point */
    unsigned long long nearest = strtoull(text + 1, &end, 10);
    int scale = (int)strtol(end + 1, NULL, 10) - (count - 1);
    /* At a power of two the doubles above are further apart, so the next decimal may do where this fails. */
    for (unsigned long long digits = nearest; digits <= nearest + 1; digits++) {
        snprintf(text, sizeof text, "%llue%d", digits, scale);
        if (strtod(text, NULL) == real) {
            out->exponent = scale + snprintf(out->digits, sizeof out->digits, "%llu", digits) - 1;
            return true;
        }
    }
    return false;
}

static decimal shortest_decimal(run *r, double real) {
    decimal shortest = {"0", 0};
    int count = real < DBL_MIN ? 1 : DBL_DIG;
    do
        run_spend(r, STEPS_PER_ATTEMPT);
    while (!fits_in_digits(real, count++, &shortest));
    for (size_t last = strlen(shortest.digits) - 1; last > 0 && shortest.digits[last] == '0'; last--)
        shortest.digits[last] = '\0';
    return shortest;
}

void text_add_real(run *r, value *out, double real) {
    if (!isfinite(real)) {
        text_add(r, out, isnan(real) ? TEXT("nan") : real > 0 ? TEXT("inf") : TEXT("-inf"));
        return;
    }
    if (signbit(real))
        text_add(r, out, TEXT("-"));
    decimal d = shortest_decimal(r, fabs(real));
    int count = (int)strlen(d.digits), whole = d.exponent + 1;
    if (d.exponent < -4 || d.exponent >= 16)
        text_printf(r, out, false, "%c%s%se%+03d", d.digits[0], count > 1 ? "." : "", d.digits + 1,
                    d.exponent);
    else if (whole <= 0)
        text_printf(r, out, false, "0.%.*s%s", -whole, "000", d.digits);
    else if (count <= whole)
        text_printf(r, out, false, "%s%.*s.0", d.digits, whole - count, "000000000000000");
    else
        text_printf(r, out, false, "%.*s.%s", whole, d.digits, d.digits + whole);
}
